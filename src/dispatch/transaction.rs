//! What a change to a started worker's table has to work with.

use std::sync::{Arc, Weak};

use super::effects::Effects;
use super::start_beat::StartBeat;
use super::table::Table;
use super::waiters::Waiters;
use crate::heartbeat::HeartbeatContext;
use crate::recovery::{PreviousRecord, Recorder};
use crate::run::{Owner, RunContext};
use crate::state_dir::{Position, SharedRecord};
use crate::sync::lease::ReleaseHook;

/// What the dispatcher gains when the worker's start succeeds.
pub struct Serving {
    pub context: Arc<HeartbeatContext>,
    /// There is none if `state-dir` is off, or no folder can be used.
    pub record: Option<Arc<SharedRecord>>,
    /// There is none without a record, or while this worker stands by.
    pub ownership: Option<Ownership>,
    /// The machine's boot id.
    pub boot: Option<String>,
    /// Bodies wait for Core to hear of their starts. They do unless `state-dir` names a folder.
    pub holds_starts: bool,
    pub start_beat: StartBeat,
    /// The revision of the last beat that was answered, until the record has passed the position
    /// at which it notes that.
    pub heard: Option<(u64, Position)>,
    pub has_told_of_unheard_start: bool,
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
        self.record.is_some() && self.ownership.is_none()
    }

    pub fn recorder(&mut self) -> Option<&mut Recorder> {
        Some(&mut self.ownership.as_mut()?.recorder)
    }
}

/// What the owner of `state-dir` has.
pub struct Ownership {
    pub previous: PreviousRecord,
    pub recorder: Recorder,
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
