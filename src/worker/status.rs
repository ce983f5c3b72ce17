//! A snapshot of a worker. As JSON, it only ever gains fields.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::config::Config;
use crate::dispatch::Table;
use crate::heartbeat::HeartbeatContext;
use crate::process::{ProcessType, State};
use crate::run::Outcome;

/// Where a worker is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// Not started.
    New,
    /// Started, or starting.
    Started,
    /// Started, while another worker owns `state-dir`.
    Standby,
    /// A shutdown has been requested.
    Stopping,
    /// The shutdown is done.
    Stopped,
}

/// What [`Worker::status`](crate::Worker::status) gives. It holds no secret.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// Of the library.
    pub version: &'static str,
    /// Where the worker is in its life.
    pub phase: Phase,
    /// The settings in force, or that a start would use.
    pub settings: Config,
    /// Whether Core is answering the beats. A standby sends none, and counts as connected.
    pub connected: bool,
    /// The cause of the last beat that failed.
    pub last_error: Option<String>,
    /// The time since the last beat that succeeded.
    #[serde(rename = "lastBeatAgeMs", serialize_with = "in_ms")]
    pub last_beat_age: Option<Duration>,
    /// The time since the heartbeat's loop last turned. It turns in every interval, whether or not
    /// Core is up, and as a standby too.
    #[serde(rename = "lastTurnAgeMs", serialize_with = "in_ms")]
    pub last_turn_age: Option<Duration>,
    /// Totals since the start.
    pub counters: Counters,
    /// In the order of registration.
    pub processes: Vec<ProcessStatus>,
}

/// Totals since a worker's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Counters {
    /// Beats, failed ones included.
    pub beats: u64,
    /// Beats that failed.
    pub failed_beats: u64,
    /// Lines that Core has confirmed.
    pub lines_sent: u64,
    /// Lines that wait now.
    pub lines_queued: u64,
    /// Lines that will never be sent.
    pub lines_dropped: u64,
    /// Lines that were too long.
    pub lines_cut: u64,
}

/// One process in a [`Status`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProcessStatus {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub kind: ProcessType,
    /// What it is doing. Beats report that once it is on record.
    pub current_state: State,
    /// The token of the last command that was acknowledged.
    pub ack_token: i64,
    /// The run id that beats report.
    pub run_id: Option<i64>,
    /// False while it is left out of beats.
    pub state_known: bool,
    /// A start waits to be accepted.
    pub start_offered: bool,
    /// A run that a restart cut short waits to be resumed.
    pub resume_due: bool,
    /// It has been removed, and goes once Core has heard its last state.
    pub removed: bool,
    /// What became of its last run.
    pub last_outcome: Option<Outcome>,
    /// How many of its runs this worker has begun.
    pub runs: u64,
    /// How many of those have failed.
    pub failures: u64,
    /// How long the last of those to end took.
    #[serde(rename = "lastDurationMs", serialize_with = "in_ms")]
    pub last_duration: Option<Duration>,
}

impl Status {
    pub(super) fn new(
        phase: Phase,
        settings: Config,
        context: Option<&HeartbeatContext>,
        table: &Table,
    ) -> Self {
        let health = context.map(|context| context.health.snapshot()).unwrap_or_default();
        let counters = context.map(|context| &context.output.counters).map(|lines| Counters {
            beats: health.beats,
            failed_beats: health.failed_beats,
            lines_sent: lines.lines_sent.load(Relaxed),
            lines_queued: lines.lines_queued.load(Relaxed),
            lines_dropped: lines.lines_dropped.load(Relaxed),
            lines_cut: lines.lines_cut.load(Relaxed),
        });
        let processes = table.slots().map(|slot| {
            let report = slot.process.report();
            let totals = slot.totals.as_deref().copied().unwrap_or_default();
            ProcessStatus {
                name: slot.name.to_string(),
                kind: slot.kind,
                current_state: report.state,
                ack_token: report.ack_token,
                run_id: report.run_id,
                state_known: slot.is_state_known,
                start_offered: slot.process.offer().is_some(),
                resume_due: slot.restored.as_ref().is_some_and(|restored| restored.is_resume_due),
                removed: slot.is_removed(),
                last_outcome: slot.last_outcome.as_deref().cloned(),
                runs: totals.runs,
                failures: totals.failures,
                last_duration: totals.last_duration,
            }
        });
        Self {
            version: crate::VERSION,
            phase,
            settings,
            connected: is_connected(phase, context),
            last_error: health.last_error,
            last_beat_age: health.last_success.map(|at| at.elapsed()),
            last_turn_age: health.last_turn.map(|at| at.elapsed()),
            counters: counters.unwrap_or_default(),
            processes: processes.collect(),
        }
    }

    /// As the C API gives it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings and integers always encode into memory")
    }
}

pub(super) fn is_connected(phase: Phase, context: Option<&HeartbeatContext>) -> bool {
    let is_answered = |context: &HeartbeatContext| {
        context.health.snapshot().connected && !context.crash.is_answered()
    };
    phase == Phase::Standby || (phase != Phase::Stopped && context.is_some_and(is_answered))
}

fn in_ms<S: Serializer>(time: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.as_millis() as u64).serialize(to)
}
