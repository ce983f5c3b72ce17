//! What an earlier owner recorded of a process, and what the next one makes of it. Like the state
//! machine, this has no clock, lock or I/O.

use serde::{Deserialize, Serialize};

use super::{Command, Desired, ProcessType, State};

/// So many crashes in a row, each soon after a resume, end the resuming.
const MOST_CRASHES: u32 = 3;

pub const INTERRUPTED: &str = "the worker's program ended in the middle of this run";
pub const CRASH_LOOP: &str =
    "not resumed: the worker's program crashed three times in a row, each soon after resuming";
pub const POWER_CUT: &str = "the machine went down just as this run may have begun";

/// A command's token and run id. Together they tell one start from any other, at any Core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    pub token: i64,
    pub run_id: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    /// By an operator, or by the program.
    Asked,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum End {
    Idle,
    Failed,
}

/// A process's latest run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Recorded {
    pub r#type: ProcessType,
    /// The id that its lines carry.
    pub id: Option<i64>,
    /// The last command that was acknowledged during it.
    pub mark: Mark,
    /// How often it has been resumed.
    pub attempt: u32,
    /// How many crashes in a row a crash would make, while the latest resume is recent.
    pub crashes: u32,
    pub stop: Option<Stop>,
    pub end: Option<End>,
}

/// What a process becomes under the next owner, before Core has said anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Due,
    Settled(State),
    /// `failed`, with this line in its run.
    Broken(&'static str),
}

impl Recorded {
    pub fn begun(r#type: ProcessType, mark: Mark) -> Self {
        Self { r#type, id: mark.run_id, mark, attempt: 0, crashes: 0, stop: None, end: None }
    }

    pub fn resumed(self) -> Self {
        let crashes = if self.stop.is_some() { 1 } else { self.crashes + 1 };
        Self { attempt: self.attempt.saturating_add(1), crashes, stop: None, end: None, ..self }
    }

    /// It will not be resumed after all.
    pub fn lapsed(self) -> Self {
        Self { stop: Some(Stop::Asked), ..self }
    }

    /// `r#type` is what the process is now registered as.
    pub fn fate(self, r#type: ProcessType, resume: bool) -> Fate {
        let was_endless = self.r#type == ProcessType::Endless;
        let may_resume = resume && was_endless && r#type == self.r#type;
        match (self.stop, self.end) {
            (Some(Stop::Shutdown), _) if may_resume => Fate::Due,
            (None, None) if may_resume && self.crashes < MOST_CRASHES => Fate::Due,
            (None, None) if may_resume => Fate::Broken(CRASH_LOOP),
            (_, Some(End::Idle)) => Fate::Settled(State::Idle),
            (_, Some(End::Failed)) => Fate::Settled(State::Failed),
            (Some(_), None) if was_endless => Fate::Settled(State::Idle),
            (_, None) => Fate::Broken(INTERRUPTED),
        }
    }

    /// Lines are numbered from here, above any that an earlier attempt can have used.
    pub fn sequence_base(self) -> u64 {
        u64::from(self.attempt.min(i32::MAX as u32)) << 32
    }
}

/// What a process holds of its record, until Core's reply has settled it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Past {
    pub mark: Option<Mark>,
    pub is_due: bool,
    /// A start that was on offer when the machine went down, so that its beginning may be unrecorded.
    pub doubtful: Option<Mark>,
}

/// What a reply's entry is, to a process with a past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recognition {
    /// The command on record: acknowledge it, and do not carry it out again.
    Known,
    /// The same, and the run is to resume.
    Resume,
    /// The doubtful start: acknowledge it, and fail.
    Doubtful,
    New,
}

impl Past {
    pub fn recognise(self, command: Command) -> Recognition {
        let mark = Mark { token: command.token, run_id: command.run_id };
        let is_on_record = self.mark.is_some_and(|ours| match command.desired {
            // Core forgets a run's id if the first that it hears of the run is its end.
            Desired::Idle => ours == mark || (ours.token == mark.token && mark.run_id.is_none()),
            Desired::Running => ours == mark,
            Desired::Stopping | Desired::Unsupported => false,
        });
        match (is_on_record, self.is_due) {
            (true, true) => Recognition::Resume,
            (true, false) => Recognition::Known,
            _ if command.desired == Desired::Running && self.doubtful == Some(mark) => {
                Recognition::Doubtful
            }
            _ => Recognition::New,
        }
    }
}
