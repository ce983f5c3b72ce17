//! Whether Core answers, and the few messages that this is worth.

use std::sync::Mutex;

use super::Context;
use crate::sync::lock;
use crate::transport::{Cause, Failure};

#[derive(Clone, Default)]
pub struct Vitals {
    pub connected: bool,
    pub last_error: Option<String>,
    pub beats: u64,
    pub failed_beats: u64,
    outage: Option<Cause>,
    has_shrunk: bool,
}

#[derive(Default)]
pub struct Health(Mutex<Vitals>);

impl Health {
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
        vitals.connected = true;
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

    /// No outage: a smaller beat follows at once.
    pub(super) fn beat_was_too_large(&self, failure: &Failure, bytes: usize) {
        let mut vitals = lock(&self.health.0);
        vitals.count_failure(failure);
        let message = format!(
            "a beat of {bytes} bytes did not get through: {}; sending less output per beat",
            failure.text
        );
        if std::mem::replace(&mut vitals.has_shrunk, true) {
            self.log.debug(message);
        } else {
            self.log.warn(message);
        }
    }
}
