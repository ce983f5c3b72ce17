//! What a change to a started worker's table has to work with.

use std::sync::{Arc, Weak};

use super::effects::Effects;
use super::table::Table;
use super::waiters::Waiters;
use crate::heartbeat::HeartbeatContext;
use crate::recovery::Recorder;
use crate::run::{Owner, RunContext};
use crate::sync::lease::ReleaseHook;

/// What the dispatcher gains when the worker's start succeeds.
pub struct Serving {
    pub context: Arc<HeartbeatContext>,
    /// There is none without `state-dir`.
    pub recorder: Option<Recorder>,
    pub run_context: Arc<RunContext>,
    /// The dispatcher itself, for the runs that it makes.
    pub owner: Weak<dyn Owner>,
    /// Each run takes a lease from this. It is weak, so that the last lease is never ours.
    pub lease: Weak<ReleaseHook>,
    pub has_warned_of_reset: bool,
    pub has_warned_of_namesake: bool,
}

impl Serving {
    pub fn is_standing_by(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::is_standing_by)
    }
}

/// One change, made while the dispatcher's lock is held.
pub struct Transaction<'a> {
    pub table: &'a mut Table,
    pub waiters: &'a mut Waiters,
    pub serving: &'a mut Serving,
    pub effects: &'a mut Effects,
    /// It is false from the moment that a shutdown is requested.
    pub takes_commands: bool,
}
