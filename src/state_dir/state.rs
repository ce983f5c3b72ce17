//! The record as it is in memory, and how much of it has reached the disk.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use super::files::Previous;
use super::record::{self, Record, RecordEntry};
use crate::log::Log;
use crate::sync::lock;
use crate::sys;

/// The longest that anyone waits for the disk.
pub const LONGEST_DISK_WAIT: Duration = Duration::from_secs(1);

/// A folder that the user named is trusted and waited for. The default one must surprise nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FolderKind {
    Named,
    Default,
}

/// How far a change must have got before it counts as recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// It would survive a crash of the program. It is synced a little later.
    Written,
    /// It would survive a power cut.
    Synced,
}

/// A place in the sequence of changes. A caller waits until the writer has passed it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Position {
    written: u64,
    pub(super) synced: u64,
}

impl Position {
    fn has_passed(self, other: Self) -> bool {
        self.written >= other.written && self.synced >= other.synced
    }
}

#[derive(Default)]
pub(super) struct RecordState {
    pub record: Record,
    /// The changes that the writer has yet to append, as lines of the file.
    pub unwritten: Vec<u8>,
    /// Where the writer will be once it has caught up.
    pub wanted: Position,
    /// Where the writer is.
    pub done: Position,
    /// This worker holds the lock, and `record` began as what the last owner left.
    pub is_owner: bool,
    /// The last write failed or hung, so nobody waits for the next.
    pub is_failing: bool,
    has_warned: bool,
    /// The last brief wait ran out before the writer had passed this.
    overdue: Position,
    /// When the last owner was last known to be alive.
    last_alive: Option<SystemTime>,
    pub has_writer: bool,
    pub is_closed: bool,
}

impl RecordState {
    pub fn gain_ownership(&mut self, previous: Previous) {
        (self.record, self.last_alive) = (previous.record, previous.last_alive);
        self.is_owner = true;
    }

    /// Whether it is worth waiting for the writer to pass `position`.
    fn is_pending(&self, position: Position) -> bool {
        !self.done.has_passed(position) && !self.is_failing && self.has_writer
    }
}

/// The record, as the worker's threads and the writer share it.
pub struct SharedRecord {
    state: Mutex<RecordState>,
    /// The writer sleeps on this.
    pub(super) has_work: Condvar,
    /// Those who wait for the writer sleep on this.
    pub(super) has_progressed: Condvar,
    pub(super) log: Arc<Log>,
    folder: FolderKind,
    path: PathBuf,
}

impl SharedRecord {
    pub(super) fn new(folder: FolderKind, path: PathBuf, log: Arc<Log>) -> Self {
        let (has_work, has_progressed) = Default::default();
        let state = Mutex::new(RecordState { has_writer: true, ..RecordState::default() });
        Self { state, has_work, has_progressed, log, folder, path }
    }

    pub fn folder_kind(&self) -> FolderKind {
        self.folder
    }

    pub fn last_alive(&self) -> Option<SystemTime> {
        self.state().last_alive
    }

    pub(super) fn state(&self) -> MutexGuard<'_, RecordState> {
        lock(&self.state)
    }

    pub fn is_owner(&self) -> bool {
        self.state().is_owner
    }

    /// The entry is empty if the process is not on record.
    pub fn get(&self, name: &str) -> RecordEntry {
        self.state().record.get(name).cloned().unwrap_or_default()
    }

    pub fn entries(&self) -> Record {
        self.state().record.clone()
    }

    /// Changes an entry in memory. It reaches the disk after `wake_writer`, so that the changes
    /// which belong together share one sync.
    pub fn change(
        &self,
        name: &str,
        durability: Durability,
        change: impl FnOnce(&mut RecordEntry),
    ) {
        let mut state = self.state();
        let before = state.record.get(name).cloned().unwrap_or_default();
        let mut entry = before.clone();
        change(&mut entry);
        if entry == before || !state.is_owner {
            return;
        }
        record::append(&mut state.unwritten, name, &entry);
        if entry == RecordEntry::default() {
            state.record.remove(name);
        } else {
            state.record.insert(name.into(), entry);
        }
        state.wanted.written += 1;
        if durability == Durability::Synced {
            state.wanted.synced = state.wanted.written;
        }
    }

    /// The position just after every change so far.
    pub fn position(&self) -> Position {
        self.state().wanted
    }

    pub fn wake_writer(&self) {
        if !self.state().unwritten.is_empty() {
            self.has_work.notify_one();
        }
    }

    /// Whether the writer has passed `position`, or is not to be waited for.
    pub fn need_not_wait_for(&self, position: Position) -> bool {
        !self.state().is_pending(position)
    }

    /// Waits until `need_not_wait_for` is true, for `limit` at most.
    pub fn wait_for(&self, position: Position, limit: Duration) {
        let is_pending = |state: &mut RecordState| state.is_pending(position);
        drop(self.has_progressed.wait_timeout_while(self.state(), limit, is_pending));
    }

    /// Like `wait_for`, but of many callers in a row only the first waits for a slow disk.
    pub fn wait_briefly_for(&self, position: Position, limit: Duration) {
        let overdue = self.state().overdue;
        if self.need_not_wait_for(overdue) {
            self.wait_for(position, limit);
            self.state().overdue = position;
        }
    }

    /// `position` has been awaited for `LONGEST_DISK_WAIT`. If the writer has still not passed it,
    /// nobody waits for the disk until that works again.
    pub fn give_up_on(&self, position: Position) {
        let mut state = self.state();
        if !state.is_pending(position) {
            return;
        }
        self.mark_failing(&mut state, "a write has taken over a second");
        // A stale record would mislead the next owner. The writer is stuck, and the removal may
        // hang too, so it gets a thread of its own.
        let path = self.path.clone();
        let _ = sys::thread::spawn("synapsys-file", || drop(std::fs::remove_file(path)));
    }

    /// Gives up ownership once everything is written, and waits for that for `limit` at most.
    pub fn close(&self, limit: Duration) {
        let mut state = self.state();
        state.is_closed = true;
        self.has_work.notify_one();
        drop(self.has_progressed.wait_timeout_while(state, limit, |state| state.has_writer));
    }

    pub(super) fn mark_written(&self, position: Position, is_synced: bool, is_rewrite: bool) {
        let mut state = self.state();
        state.done.written = position.written;
        if is_synced {
            state.done.synced = position.written;
        }
        // After a write that hung, only a rewrite that has kept up brings the record back.
        if is_rewrite && state.wanted == position {
            state.is_failing = false;
        }
        self.has_progressed.notify_all();
    }

    /// Another worker has the lock, and the files are its own.
    pub(super) fn lose_ownership(&self) {
        let mut state = self.state();
        state.is_owner = false;
        state.is_failing = false;
        state.unwritten.clear();
        state.done = state.wanted;
        self.has_progressed.notify_all();
    }

    pub(super) fn mark_failing(&self, state: &mut RecordState, why: impl Display) {
        state.is_failing = true;
        self.has_progressed.notify_all();
        if !state.has_warned {
            state.has_warned = true;
            self.log.warn(format_args!(
                "cannot keep the record in state-dir: {why}; until it can be written again, a restart may repeat a start, and resumes nothing"
            ));
        }
    }
}
