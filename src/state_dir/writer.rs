//! The thread for `state-dir`. It waits for ownership, and then takes changes to the disk.

use std::path::PathBuf;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::files::Files;
use super::record::{self, Record};
use super::state::{RecordState, SharedRecord};
use crate::config::complaint;
use crate::error::{Error, Result, panics};
use crate::log::Log;
use crate::sys;

/// How long a change that nobody needs synced stays unsynced.
const SYNC_WITHIN: Duration = Duration::from_millis(200);
/// The file is rewritten once it has grown by this much, and to twice its size.
const LEAST_GROWTH: usize = 256 * 1024;

/// The files, opened and perhaps owned. Dropping this releases the lock.
pub struct OpenFiles {
    files: Files,
    /// There is none while another worker is the owner.
    previous: Option<Record>,
}

impl OpenFiles {
    /// Tries for ownership, which blocks on the disk.
    pub fn open(lock_path: PathBuf, log: &Log) -> Result<Self> {
        let unusable = |error| complaint("state-dir", format_args!("cannot be used: {error}"));
        let mut files = Files::open(lock_path).map_err(unusable)?;
        let previous = files.try_to_own(log).map_err(unusable)?;
        Ok(Self { files, previous })
    }

    /// Starts the writer, which runs until the record is closed. If another worker is the owner,
    /// it calls `on_takeover` once this one has taken its place.
    pub fn start_writer(
        self,
        interval: Duration,
        log: Arc<Log>,
        on_takeover: impl FnOnce() + Send + 'static,
    ) -> Result<Arc<SharedRecord>> {
        let Self { files, previous } = self;
        let shared = Arc::new(SharedRecord::new(log));
        let mut state = shared.state();
        state.record_path = Some(files.record_path());
        state.is_owner = previous.is_some();
        state.record = previous.unwrap_or_default();
        state.has_writer = true;
        drop(state);

        let writer = RecordWriter {
            shared: Arc::clone(&shared),
            files,
            interval,
            room: None,
            sync_due: None,
        };
        sys::thread::spawn("synapsys-store", move || writer.run(on_takeover))
            .map_err(|error| Error::system("start the thread for state-dir", error))?;
        Ok(shared)
    }
}

struct RecordWriter {
    shared: Arc<SharedRecord>,
    files: Files,
    /// The heartbeat's interval, which is also how often the files are checked.
    interval: Duration,
    /// How many more bytes may be appended. `None` calls for a rewrite.
    room: Option<usize>,
    /// When the lines that are written but not synced must be synced.
    sync_due: Option<Instant>,
}

impl RecordWriter {
    fn run(mut self, on_takeover: impl FnOnce()) {
        let shared = Arc::clone(&self.shared);
        // The closure owns the files, so the lock is released before anyone hears of the end.
        let ran = panics::catch(move || {
            if !self.shared.is_owner() {
                let Some(previous) = self.stand_by() else { return };
                let mut state = self.shared.state();
                (state.record, state.is_owner) = (previous, true);
                drop(state);
                on_takeover();
            }
            while self.write_changes() {}
        });
        if let Err(panic) = ran {
            shared.log.error(panic);
        }
        shared.state().has_writer = false;
        shared.has_progressed.notify_all();
    }

    /// Returns the last owner's record, or `None` if this worker has shut down first.
    fn stand_by(&mut self) -> Option<Record> {
        let between_tries = (self.interval / 4).min(Duration::from_secs(1));
        let mut last_error = String::new();
        while !sleep_while(&self.shared, between_tries, |_| true).is_closed {
            let log = &self.shared.log;
            match self.files.try_to_own(log).map_err(|error| error.to_string()) {
                Ok(Some(previous)) => return Some(previous),
                Err(error) if error != last_error => {
                    log.error(format_args!("cannot take over: state-dir cannot be used: {error}"));
                    last_error = error;
                }
                Ok(None) | Err(_) => {}
            }
        }
        None
    }

    /// Waits for changes, and writes them. Returns false once the record is closed.
    fn write_changes(&mut self) -> bool {
        let shared = Arc::clone(&self.shared);
        let limit = self.sync_due.map_or(self.interval, |due| due.duration_since(Instant::now()));
        drop(sleep_while(&shared, limit, |state| state.unwritten.is_empty()));
        let is_intact = self.files.is_intact();

        let mut state = shared.state();
        let lines = std::mem::take(&mut state.unwritten);
        let (wanted, is_last) = (state.wanted, state.is_closed);
        let is_sync_due = self.sync_due.is_some_and(|due| is_last || due <= Instant::now());
        if !is_intact {
            shared.mark_failing(&mut state, "its files were deleted");
        } else if lines.is_empty() && !is_sync_due && !state.is_failing {
            return !is_last;
        }
        let must_rewrite = state.is_failing || self.room.is_none_or(|room| room < lines.len());
        let must_sync = must_rewrite || is_last || is_sync_due || wanted.synced > state.done.synced;
        let whole = must_rewrite.then(|| state.record.clone());
        drop(state);

        if let Err(error) = self.write(whole, &lines, must_sync) {
            (self.room, self.sync_due) = (None, None);
            self.files.discard_record();
            shared.mark_failing(&mut shared.state(), error);
            return !is_last;
        }
        let mut state = shared.state();
        state.done.written = wanted.written;
        if must_sync {
            state.done.synced = wanted.written;
        }
        // After a write that hung, only a rewrite that has kept up brings the record back.
        if must_rewrite && state.wanted == wanted {
            state.is_failing = false;
        }
        shared.has_progressed.notify_all();
        !is_last
    }

    /// Replaces the file with `whole` if there is one, and otherwise appends `lines`.
    fn write(
        &mut self,
        whole: Option<Record>,
        lines: &[u8],
        must_sync: bool,
    ) -> std::io::Result<()> {
        if let Some(whole) = whole {
            let bytes = record::encode(&whole);
            self.files.rewrite(&bytes)?;
            self.room = Some(bytes.len().max(LEAST_GROWTH));
        } else {
            self.files.append(lines, must_sync)?;
            self.room = self.room.map(|room| room - lines.len());
        }
        if must_sync {
            self.sync_due = None;
        } else if self.sync_due.is_none() {
            self.sync_due = Some(Instant::now() + SYNC_WITHIN);
        }
        Ok(())
    }
}

/// Closing the record ends any sleep.
fn sleep_while(
    shared: &SharedRecord,
    limit: Duration,
    condition: impl Fn(&RecordState) -> bool,
) -> MutexGuard<'_, RecordState> {
    let sleeps_on = |state: &mut RecordState| !state.is_closed && condition(state);
    let waited = shared.has_work.wait_timeout_while(shared.state(), limit, sleeps_on);
    waited.unwrap_or_else(PoisonError::into_inner).0
}
