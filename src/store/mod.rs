//! The record in `state-dir`, and who owns it. Changes are noted in memory, and a thread of the
//! store's own takes them to the disk, so that nothing else ever waits on it for long.

mod folder;
mod record;
mod scribe;

use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::config::complaint;
use crate::error::{Error, Result};
use crate::log::Log;
use crate::sync::lock;
use crate::sys;
use folder::Folder;
pub use record::{Entries, Entry, Offer};
use scribe::Scribe;

/// The longest that anyone waits for the disk.
pub const PATIENCE: Duration = Duration::from_secs(1);

/// How far a change must have got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// It would survive a crash of the program. It is synced a little later.
    Written,
    /// It would survive a power cut.
    Synced,
}

/// Counts changes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Ticket {
    written: u64,
    synced: u64,
}

impl Ticket {
    fn covers(self, other: Self) -> bool {
        self.written >= other.written && self.synced >= other.synced
    }
}

#[derive(Default)]
struct Books {
    entries: Entries,
    /// What the scribe has yet to append.
    lines: Vec<u8>,
    wanted: Ticket,
    done: Ticket,
    /// What the last owner left, from the moment of taking over until the worker collects it.
    inheritance: Option<Entries>,
    /// A reply is being carried out, so more changes are about to come.
    is_held: bool,
    /// The last write failed or hung, so nobody waits for the next.
    is_failing: bool,
    has_warned: bool,
    record_path: Option<PathBuf>,
    has_scribe: bool,
    is_closed: bool,
}

pub struct Store {
    books: Mutex<Books>,
    for_scribe: Condvar,
    for_waiters: Condvar,
    log: Arc<Log>,
}

impl Store {
    pub fn new(log: Arc<Log>) -> Arc<Self> {
        let (for_scribe, for_waiters) = Default::default();
        Arc::new(Self { books: Mutex::default(), for_scribe, for_waiters, log })
    }

    /// Blocks on the disk. A standby calls `on_takeover` when there is an inheritance.
    pub fn open(
        self: &Arc<Self>,
        lock_path: PathBuf,
        interval: Duration,
        on_takeover: impl FnOnce() + Send + 'static,
    ) -> Result {
        let unusable = |error| complaint("state-dir", format_args!("cannot be used: {error}"));
        let mut folder = Folder::open(lock_path).map_err(unusable)?;
        let inheritance = folder.try_to_own(&self.log).map_err(unusable)?;
        let is_owner = inheritance.is_some();
        let mut books = lock(&self.books);
        books.record_path = Some(folder.record_path());
        inheritance.into_iter().for_each(|entries| books.inherit(entries));
        let scribe = Scribe::new(Arc::clone(self), folder, interval);
        sys::thread::spawn("synapsys-store", move || scribe.work(is_owner, on_takeover))
            .map_err(|error| Error::system("start the thread for state-dir", error))?;
        books.has_scribe = true;
        Ok(())
    }

    pub fn take_inheritance(&self) -> Option<Entries> {
        lock(&self.books).inheritance.take()
    }

    pub fn get(&self, name: &str) -> Entry {
        lock(&self.books).entries.get(name).cloned().unwrap_or_default()
    }

    pub fn names(&self) -> Vec<String> {
        lock(&self.books).entries.keys().cloned().collect()
    }

    /// Never waits for the disk. The ticket also covers every change before this one.
    pub fn change(&self, name: &str, need: Need, change: impl FnOnce(&mut Entry)) -> Ticket {
        let books = &mut *lock(&self.books);
        let before = books.entries.get(name).cloned().unwrap_or_default();
        let mut entry = before.clone();
        change(&mut entry);
        if entry != before {
            record::append(&mut books.lines, name, &entry);
            if entry == Entry::default() {
                books.entries.remove(name);
            } else {
                books.entries.insert(name.into(), entry);
            }
            books.wanted.written += 1;
            if need == Need::Synced {
                books.wanted.synced = books.wanted.written;
            }
            self.for_scribe.notify_one();
        }
        books.wanted
    }

    /// Lets the changes that `work` makes go to the disk together.
    pub fn together<T>(&self, work: impl FnOnce() -> T) -> T {
        lock(&self.books).is_held = true;
        let outcome = work();
        let mut books = lock(&self.books);
        books.is_held = false;
        if !books.lines.is_empty() {
            self.for_scribe.notify_one();
        }
        outcome
    }

    /// For `PATIENCE` at most.
    pub fn wait_for(&self, ticket: Ticket) {
        let is_pending =
            |books: &mut Books| !books.done.covers(ticket) && !books.is_failing && books.has_scribe;
        let waited = self.for_waiters.wait_timeout_while(lock(&self.books), PATIENCE, is_pending);
        let (mut books, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out() {
            self.give_up(&mut books, "a write has taken over a second");
            // The scribe is stuck, and this may be too.
            let path = books.record_path.clone();
            let _ = sys::thread::spawn("synapsys-file", || drop(path.map(std::fs::remove_file)));
        }
    }

    /// Gives up ownership once everything is written, and waits that long at most.
    pub fn close(&self, patience: Duration) {
        let mut books = lock(&self.books);
        books.is_closed = true;
        self.for_scribe.notify_one();
        drop(self.for_waiters.wait_timeout_while(books, patience, |books| books.has_scribe));
    }

    fn give_up(&self, books: &mut Books, why: impl std::fmt::Display) {
        books.is_failing = true;
        self.for_waiters.notify_all();
        if !std::mem::replace(&mut books.has_warned, true) {
            self.log.warn(format_args!(
                "cannot keep the record in state-dir: {why}; until it can be written again, a restart may repeat a start, and resumes nothing"
            ));
        }
    }
}

impl Books {
    fn inherit(&mut self, entries: Entries) {
        self.entries = entries.clone();
        self.inheritance = Some(entries);
    }
}
