//! What the heartbeat needs from the worker. No method here calls the host or waits for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::output::RunOutput;
use crate::sync::{self, Deadline};
use crate::wire::reply::Reply;
use crate::wire::request::Identity;

/// What the schedule needs. The heartbeat thread must be woken whenever an answer changes.
pub trait ScheduleSource: Send + Sync {
    /// Does what the thread may have been woken for, such as applying a request for a shutdown.
    fn run_due_work(&self);
    fn schedule_inputs(&self) -> ScheduleInputs;
}

/// What one beat needs.
pub trait BeatSource: Send + Sync {
    /// Precedes every beat, also one whose report is not encoded again.
    fn beat_begins(&self);
    /// It rises whenever the report would change, or the same reply would have another effect.
    fn revision(&self) -> u64;
    /// Encodes a beat without output, and returns it with the revision that it shows.
    fn take_report(&self, identity: &Identity) -> (u64, Vec<u8>);
    /// Carries out Core's commands, and returns how many entries are malformed.
    fn apply_reply(&self, reply: &Reply) -> usize;
    /// Follows every beat, with the revision that Core has heard if it answered.
    fn beat_ended(&self, heard: Option<u64>);
    /// The program has crashed. No other call follows this one.
    fn state_at_crash(&self, identity: &Identity, reason: &str) -> CrashState;
}

#[derive(Default)]
pub struct CrashState {
    /// A beat without output, in which every live run has failed.
    pub report: Vec<u8>,
    /// Where those runs' lines are.
    pub outputs: Vec<Arc<RunOutput>>,
}

#[derive(Clone, Copy, Default)]
pub struct ScheduleInputs {
    /// A state or a token has changed since the last report.
    pub has_news: bool,
    /// Some run has not ended, or a start or an end is not on record yet.
    pub delays_final_beat: bool,
    /// Another worker beats under this name.
    pub is_standing_by: bool,
    /// When an extra beat is to tell Core of starts, if one is wanted.
    pub start_beat_due: Option<Instant>,
    /// When `run_due_work` next has something to do.
    pub next_timer: Deadline,
    /// There are some once a shutdown's budget is running.
    pub deadlines: Option<Deadlines>,
}

/// A shutdown's budget, as moments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadlines {
    pub began: Instant,
    /// Runs are waited for until then.
    pub runs: Deadline,
    /// The end of the budget.
    pub final_beat: Deadline,
}

impl Deadlines {
    /// The last quarter of the budget, and 1 s at most, is kept for the final beat.
    pub fn within(budget: Option<Duration>) -> Self {
        let final_beat = sync::after(budget);
        let kept = (budget.unwrap_or_default() / 4).min(Duration::from_secs(1));
        Self { began: Instant::now(), runs: final_beat.map(|end| end - kept), final_beat }
    }

    /// A little past the budget, for the library's threads to exit and its last messages to go.
    pub fn with_grace(self) -> Deadline {
        self.final_beat.and_then(|end| end.checked_add(Duration::from_millis(25)))
    }
}
