//! The thread for `state-dir`. It waits for ownership, and then takes changes to the disk.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::default_folder::DefaultFolder;
use super::files::{Files, Previous};
use super::record::{self, Record};
use super::state::{FolderKind, RecordState, SharedRecord};
use crate::config::{Config, complaint};
use crate::error::{Error, Result, panics};
use crate::log::Log;
use crate::sys::{self, HeartbeatWaker};

/// How long a change that nobody needs synced stays unsynced.
const SYNC_WITHIN: Duration = Duration::from_millis(200);
const TOUCH_LOCK_EVERY: Duration = Duration::from_secs(60);

/// The files, opened and perhaps owned. Dropping this releases the lock.
pub struct OpenFiles {
    files: Files,
    /// There is none while another worker is the owner.
    previous: Option<Previous>,
}

impl OpenFiles {
    /// Tries for ownership in the folder that `state-dir` names. This blocks on the disk.
    pub fn in_named_folder(lock_path: PathBuf, log: &Log) -> Result<Self> {
        let opened = Self::open(lock_path, None, log);
        opened.map_err(|error| complaint("state-dir", format_args!("cannot be used: {error}")))
    }

    /// The same for the default folder. The error says why there is none to be used.
    pub fn in_default_folder(config: &Config, log: &Log) -> std::result::Result<Self, String> {
        let folder = DefaultFolder::find(config)?;
        Self::open(folder.lock_path(), Some(folder), log).map_err(|error| error.to_string())
    }

    fn open(lock_path: PathBuf, folder: Option<DefaultFolder>, log: &Log) -> io::Result<Self> {
        let mut files = Files::open(lock_path, folder)?;
        let previous = files.try_to_own(log)?;
        Ok(Self { files, previous })
    }

    /// Starts the writer, which runs until the record is closed. It wakes the heartbeat when this
    /// worker gains or loses ownership, and when a write is done.
    pub fn start_writer(
        self,
        interval: Duration,
        log: Arc<Log>,
        heartbeat: Arc<HeartbeatWaker>,
    ) -> Result<Arc<SharedRecord>> {
        let Self { files, previous } = self;
        let is_default = files.default_folder().is_some();
        let kind = if is_default { FolderKind::Default } else { FolderKind::Named };
        let shared = Arc::new(SharedRecord::new(kind, files.record_path(), log));
        if let Some(previous) = previous {
            shared.state().gain_ownership(previous);
        }
        let writer = RecordWriter {
            shared: Arc::clone(&shared),
            heartbeat,
            files,
            interval,
            must_rewrite_at_once: false,
            sync_due: None,
            last_touch: Instant::now(),
        };
        sys::thread::spawn("synapsys-store", move || writer.run())
            .map_err(|error| Error::system("start the thread for state-dir", error))?;
        Ok(shared)
    }
}

struct RecordWriter {
    shared: Arc<SharedRecord>,
    heartbeat: Arc<HeartbeatWaker>,
    files: Files,
    /// The heartbeat's interval, which is also how often the files are checked.
    interval: Duration,
    /// A write has succeeded, but too late, so the record was removed and must be made again.
    must_rewrite_at_once: bool,
    /// When the lines that are written but not synced must be synced.
    sync_due: Option<Instant>,
    last_touch: Instant,
}

impl RecordWriter {
    fn run(mut self) {
        let shared = Arc::clone(&self.shared);
        // The closure owns the files, so the lock is released before anyone hears of the end.
        let ran = panics::catch(move || {
            if let Some(folder) = self.files.default_folder() {
                folder.remove_stale_files();
            }
            while self.shared.is_owner() || self.stand_by() {
                if !self.write_changes() {
                    break;
                }
            }
            if self.shared.is_owner() {
                self.files.touch_lock();
            }
        });
        if let Err(panic) = ran {
            shared.log.error(panic);
        }
        shared.state().has_writer = false;
        shared.has_progressed.notify_all();
    }

    /// Returns true once this worker is the owner, or false if it has shut down first.
    fn stand_by(&mut self) -> bool {
        let between_tries = (self.interval / 4).min(Duration::from_secs(1));
        let mut last_error = String::new();
        while !sleep_while(&self.shared, between_tries, |_| true).is_closed {
            let log = &self.shared.log;
            match self.files.try_to_own(log).map_err(|error| error.to_string()) {
                Ok(Some(previous)) => {
                    self.sync_due = None;
                    self.shared.state().gain_ownership(previous);
                    self.heartbeat.wake();
                    return true;
                }
                Err(error) if error != last_error => {
                    log.error(format_args!("cannot take over: state-dir cannot be used: {error}"));
                    last_error = error;
                }
                Ok(None) | Err(_) => {}
            }
        }
        false
    }

    /// Waits for changes, and writes them. Returns false once the record is closed.
    fn write_changes(&mut self) -> bool {
        let shared = Arc::clone(&self.shared);
        let limit = self.sync_due.map_or(self.interval, |due| due.duration_since(Instant::now()));
        let until_touch = TOUCH_LOCK_EVERY.saturating_sub(self.last_touch.elapsed());
        if !std::mem::take(&mut self.must_rewrite_at_once) {
            drop(sleep_while(&shared, limit.min(until_touch), |state| state.unwritten.is_empty()));
        }
        let has_lock = self.check_files();

        let mut state = shared.state();
        let lines = std::mem::take(&mut state.unwritten);
        let (wanted, is_last) = (state.wanted, state.is_closed);
        let is_sync_due = self.sync_due.is_some_and(|due| is_last || due <= Instant::now());
        if !has_lock || (lines.is_empty() && !is_sync_due && !state.is_failing) {
            return !is_last;
        }
        let must_rewrite = state.is_failing || !self.files.can_append(lines.len());
        let must_sync = must_rewrite || is_last || is_sync_due || wanted.synced > state.done.synced;
        let whole = must_rewrite.then(|| state.record.clone());
        drop(state);

        if let Err(error) = self.write(whole, &lines, must_sync) {
            self.sync_due = None;
            self.files.discard_record();
            shared.mark_failing(&mut shared.state(), error);
        } else {
            shared.mark_written(wanted, must_sync, must_rewrite);
            self.must_rewrite_at_once = shared.state().is_failing;
        }
        // Ends of runs may have been waiting for this.
        self.heartbeat.wake();
        !is_last
    }

    /// Notices files that were deleted, and shows that this owner is alive. Returns whether it
    /// holds the lock, without which it must write nothing.
    fn check_files(&mut self) -> bool {
        if self.last_touch.elapsed() >= TOUCH_LOCK_EVERY {
            self.last_touch = Instant::now();
            self.files.touch_lock();
        }
        if self.files.is_intact() {
            return true;
        }
        self.sync_due = None;
        let kept = self.files.keep_lock();
        if matches!(kept, Ok(false)) {
            self.shared.lose_ownership();
            self.heartbeat.wake();
        } else {
            self.shared.mark_failing(&mut self.shared.state(), "its files were deleted");
        }
        matches!(kept, Ok(true))
    }

    /// Replaces the file with `whole` if there is one, and otherwise appends `lines`.
    fn write(&mut self, whole: Option<Record>, lines: &[u8], must_sync: bool) -> io::Result<()> {
        if let Some(whole) = whole {
            self.files.rewrite(&record::encode(&whole))?;
        } else {
            self.files.append(lines, must_sync)?;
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
