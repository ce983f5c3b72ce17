//! Whether Core answers, and the few messages that this is worth.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::config::CoreUrl;
use crate::log::Log;
use crate::output::OutputFailure;
use crate::sync::lock;
use crate::transport::{Cause, Failure};

#[derive(Clone, Default)]
pub struct HealthState {
    pub connected: bool,
    pub last_error: Option<String>,
    pub last_success: Option<Instant>,
    /// When the heartbeat's loop last turned.
    pub last_turn: Option<Instant>,
    pub beats: u64,
    pub failed_beats: u64,
    /// Why beats are failing. A warning comes only when this changes.
    outage: Option<Cause>,
    /// The last beat with output that failed, and its size.
    failed_with_output: Option<(Failure, usize)>,
    has_warned_of_output: bool,
}

impl HealthState {
    fn count_failure(&mut self, failure: &Failure) {
        self.beats += 1;
        self.failed_beats += 1;
        self.last_error = Some(failure.text.clone());
    }
}

pub struct Health {
    state: Mutex<HealthState>,
    core: CoreUrl,
    log: Arc<Log>,
}

impl Health {
    pub(super) fn new(core: CoreUrl, log: Arc<Log>) -> Self {
        Self { state: Mutex::default(), core, log }
    }

    pub fn snapshot(&self) -> HealthState {
        lock(&self.state).clone()
    }

    pub(super) fn loop_turned(&self, at: Instant) {
        lock(&self.state).last_turn = Some(at);
    }

    pub(super) fn beat_succeeded(&self) {
        let mut state = lock(&self.state);
        state.beats += 1;
        state.connected = true;
        state.last_success = Some(Instant::now());
        if state.outage.take().is_some() {
            self.log.info(format_args!("Core at {} is back", self.core));
        }
    }

    pub(super) fn beat_failed(&self, failure: &Failure) {
        let mut state = lock(&self.state);
        state.count_failure(failure);
        state.connected = false;
        let message = format!("no heartbeat to Core at {}: {}", self.core, failure.text);
        if state.outage.replace(failure.cause) == Some(failure.cause) {
            self.log.debug(message);
        } else {
            self.log.warn(message);
        }
    }

    /// This is no outage yet. A beat without output follows at once, and shows whether it is one.
    pub(super) fn beat_failed_with_output(&self, failure: Failure, bytes: usize) {
        let mut state = lock(&self.state);
        state.count_failure(&failure);
        state.failed_with_output = Some((failure, bytes));
    }

    /// Says that the last beat which failed with output did so because of that output.
    pub(super) fn output_was_the_cause(&self, failure: OutputFailure) {
        let mut state = lock(&self.state);
        let Some((Failure { text, .. }, bytes)) = state.failed_with_output.take() else { return };
        let too_large = format!(
            "a beat of {bytes} bytes did not get through: {text}; sending less output per beat"
        );
        match failure {
            OutputFailure::LineDropped(name) => self.log.warn(format_args!(
                "dropped a line of process \"{name}\", since every beat with it failed: {text}"
            )),
            OutputFailure::BatchWasCause if state.has_warned_of_output => self.log.debug(too_large),
            OutputFailure::BatchWasCause => self.log.warn(too_large),
        }
        state.has_warned_of_output = true;
    }
}
