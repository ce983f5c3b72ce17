//! What the next owner makes of a recorded run, and of Core's first word about it. Like the state
//! machine, this has no clock, lock or I/O.

use crate::process::{Command, Desired, Process, ProcessType, State};
use crate::state_dir::record::{CommandId, RecordedEnd, RecordedRun, RecordedStop};

/// So many crashes in a row, each soon after a resume, end the resuming.
const MOST_CRASHES: u32 = 3;

/// What a recorded run becomes under the next owner, before Core has said anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    Resume,
    Ended(RecordedEnd),
    /// It is `failed`, and nobody has said why yet.
    Interrupted(Interruption),
}

/// Why a run never came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    ProgramEnded,
    CrashLoop,
    PowerCut,
}

impl Interruption {
    pub fn reason(self) -> &'static str {
        match self {
            Self::ProgramEnded => "the worker's program ended in the middle of this run",
            Self::CrashLoop => {
                "not resumed: the worker's program crashed three times in a row, each soon after resuming"
            }
            Self::PowerCut => "the machine went down just as this run may have begun",
        }
    }
}

/// `kind` is what the process is registered as now, and `resume` is the setting.
pub fn recover(run: RecordedRun, kind: ProcessType, resume: bool) -> Recovery {
    let was_endless = run.kind == ProcessType::Endless;
    let may_resume = resume && was_endless && kind == run.kind;
    match (run.stop, run.end) {
        (Some(RecordedStop::Shutdown), _) if may_resume => Recovery::Resume,
        (None, None) if may_resume && run.crashes < MOST_CRASHES => Recovery::Resume,
        (None, None) if may_resume => Recovery::Interrupted(Interruption::CrashLoop),
        (_, Some(end)) => Recovery::Ended(end),
        (Some(_), None) if was_endless => Recovery::Ended(RecordedEnd::Idle),
        (_, None) => Recovery::Interrupted(Interruption::ProgramEnded),
    }
}

/// Whether an owner with the same job and `resume` on would resume it.
pub fn could_resume(run: RecordedRun) -> bool {
    recover(run, run.kind, true) == Recovery::Resume
}

/// The record of a run that has just begun.
pub fn begun(kind: ProcessType, command: CommandId) -> RecordedRun {
    RecordedRun { kind, id: command.run_id, command, attempt: 0, crashes: 0, stop: None, end: None }
}

/// The record of a run that has just been resumed.
pub fn resumed(run: RecordedRun) -> RecordedRun {
    let crashes = if run.stop.is_some() { 1 } else { run.crashes.saturating_add(1) };
    RecordedRun { attempt: run.attempt.saturating_add(1), crashes, stop: None, end: None, ..run }
}

/// The record of a run that no later owner is to resume.
pub fn never_to_resume(run: RecordedRun) -> RecordedRun {
    RecordedRun { stop: Some(RecordedStop::Asked), ..run }
}

/// A run's lines are numbered from here, above any that an earlier attempt can have used.
pub fn sequence_base(run: RecordedRun) -> u64 {
    u64::from(run.attempt.min(i32::MAX as u32)) << 32
}

/// What a process keeps of the previous record, until a reply has confirmed or contradicted it.
///
/// Its token stays 0 meanwhile. Core may have been reset, and a token that it never gave would
/// make this worker deaf.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Restored {
    /// The last command of the recorded run.
    pub command: Option<CommandId>,
    /// That run is still to be resumed.
    pub is_resume_due: bool,
    /// A start that was on offer when the machine went down. It may have begun unrecorded.
    pub doubtful_start: Option<CommandId>,
}

/// How an entry of a reply compares with the previous record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordMatch {
    /// It is the command on record, which must not be carried out again.
    Known,
    /// It is the command on record, and its run is to resume.
    Resume,
    /// It is the doubtful start, which must fail, since it must not run twice.
    Doubtful,
    /// It is any other command.
    New,
}

impl Restored {
    /// Compares Core's entry with the record, and acknowledges it if it is on record. Unless the
    /// answer is `Resume`, the record has done its work and the entry takes the usual path.
    pub fn reconcile(self, process: &mut Process, command: Command) -> RecordMatch {
        let found = self.compare(command, process.report().state);
        if found != RecordMatch::New {
            process.acknowledge(command);
        }
        if found == RecordMatch::Doubtful {
            process.end(true);
        }
        found
    }

    fn compare(self, command: Command, state: State) -> RecordMatch {
        let theirs = CommandId::from(command);
        let is_on_record = self.command.is_some_and(|ours| match command.desired {
            // Core forgets a run's id if the first that it hears of the run is its end.
            Desired::Idle => {
                ours == theirs || (ours.token == theirs.token && theirs.run_id.is_none())
            }
            Desired::Running => ours == theirs,
            Desired::Stopping | Desired::Unsupported => false,
        });
        let is_doubtful = command.desired == Desired::Running
            && self.doubtful_start == Some(theirs)
            && matches!(state, State::Idle | State::Failed);
        match (is_on_record, self.is_resume_due) {
            (true, true) => RecordMatch::Resume,
            (true, false) => RecordMatch::Known,
            (false, _) if is_doubtful => RecordMatch::Doubtful,
            (false, _) => RecordMatch::New,
        }
    }
}
