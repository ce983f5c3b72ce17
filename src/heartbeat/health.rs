//! Whether Core answers, and the few messages that this is worth.

use std::sync::Mutex;
use std::time::Instant;

use super::Context;
use crate::output::Finding;
use crate::sync::lock;
use crate::transport::{Cause, Failure};

#[derive(Clone, Default)]
pub struct Vitals {
    pub connected: bool,
    pub last_error: Option<String>,
    pub last_success: Option<Instant>,
    pub last_turn: Option<Instant>,
    pub beats: u64,
    pub failed_beats: u64,
    outage: Option<Cause>,
    /// The last beat with output that failed, and its size.
    setback: Option<(Failure, usize)>,
    has_blamed_output: bool,
}

#[derive(Default)]
pub struct Health(Mutex<Vitals>);

impl Health {
    pub(super) fn turned(&self, at: Instant) {
        lock(&self.0).last_turn = Some(at);
    }

    pub fn vitals(&self) -> Vitals {
        lock(&self.0).clone()
    }
}

impl Vitals {
    fn count_failure(&mut self, failure: &Failure) {
        self.beats += 1;
        self.failed_beats += 1;
        self.last_error = Some(failure.text.clone());
    }
}

impl Context {
    pub(super) fn beat_succeeded(&self) {
        let mut vitals = lock(&self.health.0);
        vitals.beats += 1;
        (vitals.connected, vitals.last_success) = (true, Some(Instant::now()));
        if vitals.outage.take().is_some() {
            self.log.info(format_args!("Core at {} is back", self.core));
        }
    }

    pub(super) fn beat_failed(&self, failure: &Failure) {
        let mut vitals = lock(&self.health.0);
        vitals.count_failure(failure);
        vitals.connected = false;
        let message = format!("no heartbeat to Core at {}: {}", self.core, failure.text);
        if vitals.outage.replace(failure.cause) == Some(failure.cause) {
            self.log.debug(message);
        } else {
            self.log.warn(message);
        }
    }

    /// No outage yet: a beat without output follows at once, and tells.
    pub(super) fn batch_failed(&self, failure: Failure, bytes: usize) {
        let mut vitals = lock(&self.health.0);
        vitals.count_failure(&failure);
        vitals.setback = Some((failure, bytes));
    }

    pub(super) fn report(&self, finding: Finding) {
        let mut vitals = lock(&self.health.0);
        let Some((Failure { text, .. }, bytes)) = vitals.setback.take() else { return };
        let blame = format!(
            "a beat of {bytes} bytes did not get through: {text}; sending less output per beat"
        );
        match finding {
            Finding::GaveUp(name) => self.log.warn(format_args!(
                "dropped a line of process \"{name}\", since every beat with it failed: {text}"
            )),
            Finding::Blamed if vitals.has_blamed_output => self.log.debug(blame),
            Finding::Blamed => self.log.warn(blame),
        }
        vitals.has_blamed_output = true;
    }
}
