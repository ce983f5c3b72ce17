//! The store's thread: it waits for ownership, and then takes changes to the disk.

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::folder::Folder;
use super::{Books, Store, Ticket, record};
use crate::error::panics;
use crate::sync::lock;

/// How long the changes of one reply are gathered, at most.
const GATHERING: Duration = Duration::from_millis(50);
/// How long a change that nobody needs synced stays unsynced.
const SYNC_WITHIN: Duration = Duration::from_millis(200);
/// The journal is rewritten once it has grown by this much, and to twice its size.
const LEAST_GROWTH: usize = 256 * 1024;

pub struct Scribe {
    store: Arc<Store>,
    folder: Folder,
    interval: Duration,
    /// How many more bytes may be appended. `None` calls for a rewrite.
    room: Option<usize>,
    sync_due: Option<Instant>,
}

impl Scribe {
    pub fn new(store: Arc<Store>, folder: Folder, interval: Duration) -> Self {
        Self { store, folder, interval, room: None, sync_due: None }
    }

    pub fn work(mut self, is_owner: bool, on_takeover: impl FnOnce()) {
        let store = Arc::clone(&self.store);
        let worked = panics::catch(move || {
            if is_owner || self.stand_by().map(|()| on_takeover()).is_some() {
                while self.take_turn() {}
            }
        });
        worked.unwrap_or_else(|panic| store.log.error(panic));
        lock(&store.books).has_scribe = false;
        store.for_waiters.notify_all();
    }

    /// `None` if the store was closed first.
    fn stand_by(&mut self) -> Option<()> {
        let (store, mut last_complaint) = (Arc::clone(&self.store), String::new());
        let between_tries = (self.interval / 4).min(Duration::from_secs(1));
        while !sleep_while(&store, lock(&store.books), between_tries, |_| true).is_closed {
            match self.folder.try_to_own(&store.log).map_err(|error| error.to_string()) {
                Ok(Some(entries)) => {
                    lock(&store.books).inherit(entries);
                    return Some(());
                }
                Err(why) if why != last_complaint => {
                    store
                        .log
                        .error(format_args!("cannot take over: state-dir cannot be used: {why}"));
                    last_complaint = why;
                }
                Ok(None) | Err(_) => {}
            }
        }
        None
    }

    /// Returns false once the store is closed.
    fn take_turn(&mut self) -> bool {
        let store = Arc::clone(&self.store);
        let idle = self.sync_due.map_or(self.interval, |due| due.duration_since(Instant::now()));
        let books = sleep_while(&store, lock(&store.books), idle, |books| books.lines.is_empty());
        drop(sleep_while(&store, books, GATHERING, |books| books.is_held));
        let is_intact = self.folder.is_intact();

        let mut books = lock(&store.books);
        let (lines, wanted, is_last) =
            (std::mem::take(&mut books.lines), books.wanted, books.is_closed);
        let is_sync_due = self.sync_due.is_some_and(|due| is_last || due <= Instant::now());
        if !is_intact {
            store.give_up(&mut books, "its files were deleted");
        } else if lines.is_empty() && !is_sync_due && !books.is_failing {
            return !is_last;
        }
        let room =
            self.room.and_then(|room| room.checked_sub(lines.len())).filter(|_| !books.is_failing);
        let syncs = room.is_none() || is_last || is_sync_due || wanted.synced > books.done.synced;
        let entries = room.is_none().then(|| books.entries.clone());
        drop(books);

        let written = match entries.as_ref().map(record::encode) {
            Some(whole) => self.folder.rewrite(&whole).map(|()| whole.len().max(LEAST_GROWTH)),
            None => self.folder.append(&lines, syncs).map(|()| room.unwrap_or_default()),
        };
        self.room = written.as_ref().ok().copied();
        let first_due = self.sync_due.unwrap_or_else(|| Instant::now() + SYNC_WITHIN);
        self.sync_due = Some(first_due).filter(|_| !syncs && written.is_ok());
        match written {
            Ok(_) => {
                let mut books = lock(&store.books);
                let synced = if syncs { wanted.written } else { books.done.synced };
                books.done = Ticket { written: wanted.written, synced };
                // After a write that hung, only a rewrite that has kept up brings the record back.
                books.is_failing &= entries.is_none() || books.wanted != wanted;
                store.for_waiters.notify_all();
            }
            Err(error) => {
                self.folder.discard_record();
                store.give_up(&mut lock(&store.books), error);
            }
        }
        !is_last
    }
}

/// Closing the store ends any sleep.
fn sleep_while<'a>(
    store: &Store,
    books: MutexGuard<'a, Books>,
    limit: Duration,
    condition: impl Fn(&Books) -> bool,
) -> MutexGuard<'a, Books> {
    let waited =
        store.for_scribe.wait_timeout_while(books, limit, |it| !it.is_closed && condition(it));
    waited.unwrap_or_else(PoisonError::into_inner).0
}
