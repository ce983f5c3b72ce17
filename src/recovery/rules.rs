//! What the next owner makes of a recorded run, and of Core's first word about it. Like the state
//! machine, this has no clock, lock or I/O.

use std::cmp::Ordering;

use crate::process::{Command, Desired, Process, ProcessType, Report, State};
use crate::state_dir::FolderKind;
use crate::state_dir::record::{CommandId, RecordEntry, RecordedEnd, RecordedRun, RecordedStop};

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

/// Whether a worker would do and report the same without this entry.
pub fn is_of_no_use(entry: &RecordEntry) -> bool {
    let is_heard_idle = |run: RecordedRun| {
        entry.is_heard && recover(run, run.kind, true) == Recovery::Ended(RecordedEnd::Idle)
    };
    entry.offer.is_none() && !entry.has_unsent_lines && entry.run.is_none_or(is_heard_idle)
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restored {
    /// The last command of the recorded run.
    pub command: Option<CommandId>,
    /// Core has answered a beat that acknowledged that command.
    pub is_heard: bool,
    /// That run is still to be resumed.
    pub is_resume_due: bool,
    /// A start that was on offer when the machine went down. It may have begun unrecorded.
    pub doubtful_start: Option<CommandId>,
    pub folder: FolderKind,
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
    /// It shows that the default folder's record is about another Core, such as a test's mock.
    Foreign,
    /// It is any other command.
    New,
}

impl Restored {
    /// Compares Core's entry with the record, and acknowledges it if it is on record. Unless the
    /// answer is `Resume`, the record has done its work and the entry takes the usual path.
    pub fn reconcile(self, process: &mut Process, command: Command) -> RecordMatch {
        let found = self.compare(command, process.report());
        if !matches!(found, RecordMatch::New | RecordMatch::Foreign) {
            process.acknowledge(command);
        }
        if found == RecordMatch::Doubtful {
            process.end(true);
        }
        found
    }

    fn compare(self, command: Command, report: Report) -> RecordMatch {
        let is_doubtful = command.desired == Desired::Running
            && self.doubtful_start == Some(command.into())
            && matches!(report.state, State::Idle | State::Failed);
        let is_default = self.folder == FolderKind::Default;
        match self.command {
            Some(ours) if is_default && self.is_foreign(ours, command) => RecordMatch::Foreign,
            Some(ours) if is_same_command(ours, command) => {
                // Once is enough, since Core may forget the id while a resume waits for its host.
                let was_confirmed = report.ack_token == ours.token;
                let is_confirmed = !is_default || was_confirmed || ours == command.into();
                if self.is_resume_due && is_confirmed {
                    RecordMatch::Resume
                } else {
                    RecordMatch::Known
                }
            }
            _ if is_doubtful => RecordMatch::Doubtful,
            _ => RecordMatch::New,
        }
    }

    /// Whether the Core that the record was made with cannot have sent this entry.
    fn is_foreign(self, ours: CommandId, theirs: Command) -> bool {
        let is_another_run = ours.run_id.zip(theirs.run_id).is_some_and(|(a, b)| a != b);
        match theirs.token.cmp(&ours.token) {
            Ordering::Less => true,
            // Core does not send a start again once it has heard it acknowledged.
            Ordering::Equal => {
                is_another_run || (theirs.desired == Desired::Running && self.is_heard)
            }
            // A later run has been and gone, under a worker that did not keep this record.
            Ordering::Greater => is_another_run && theirs.desired == Desired::Idle,
        }
    }
}

fn is_same_command(ours: CommandId, theirs: Command) -> bool {
    // Every Core has token 0 for a process that it has never commanded.
    let has_same_token = ours.token == theirs.token && ours.token > 0;
    let has_same_id = ours.run_id == theirs.run_id;
    match theirs.desired {
        // Core forgets a run's id if the first that it hears of the run is its end.
        Desired::Idle => has_same_token && (has_same_id || theirs.run_id.is_none()),
        Desired::Running => has_same_token && has_same_id,
        Desired::Stopping | Desired::Unsupported => false,
    }
}
