//! What can be said of a run afterwards.

use serde::Serialize;

use crate::process::State;
use crate::wire::request::Stream;

/// Who asked a run to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stopper {
    /// An operator, through Core.
    Operator,
    /// This program, with [`Run::request_stop`](crate::Run::request_stop).
    Host,
    /// The worker's shutdown.
    Shutdown,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ending {
    /// It succeeded, and nobody had asked it to stop.
    Finished,
    /// It ended without an error, after it was asked to stop.
    Stopped,
    /// It failed.
    Failed,
}

/// What became of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcome {
    /// Core's id for it, if it had one.
    pub run_id: Option<i64>,
    /// How it ended.
    pub result: Ending,
    /// The start of the reason for a failure.
    pub reason: Option<String>,
}

impl Outcome {
    pub(crate) fn new(run_id: Option<i64>, reason: Option<String>, was_stopped: bool) -> Self {
        let result = match (&reason, was_stopped) {
            (Some(_), _) => Ending::Failed,
            (None, true) => Ending::Stopped,
            (None, false) => Ending::Finished,
        };
        Self { run_id, result, reason }
    }
}

/// What Core would know of a [rehearsal](crate::Run::rehearse).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Transcript {
    /// What Core would show.
    pub state: State,
    /// `None` until the run has ended.
    pub outcome: Option<Outcome>,
    /// Its lines so far.
    pub lines: Vec<(Stream, String)>,
}

impl Transcript {
    /// Its lines as one text, each with a newline.
    pub fn output(&self) -> String {
        self.lines.iter().flat_map(|(_, text)| [text, "\n"]).collect()
    }

    /// As the C API gives it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings and integers always encode into memory")
    }
}
