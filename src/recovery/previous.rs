//! The last owner's record, from a takeover until each of its processes has been restored.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use super::rules::{self, Recovery, Restored};
use crate::process::ProcessType;
use crate::state_dir::record::{Record, RecordEntry, RecordedRun};
use crate::state_dir::{FolderKind, SharedRecord};
use crate::sync::{self, Deadline};

/// With a named folder and no reply from Core for this long, runs resume without one.
const RESUME_WITHOUT_CORE_AFTER: Duration = Duration::from_secs(30);
/// With the default folder, runs resume only this soon after the last owner's last sign of life.
const RESUME_WITHIN: Duration = Duration::from_secs(15 * 60);

/// What the previous record says of a process.
pub struct Restoration {
    pub entry: RecordEntry,
    pub restored: Restored,
    /// What its last run becomes, if it had one.
    pub recovery: Option<Recovery>,
    /// Why a run that was to be resumed is not.
    pub not_resumed: Option<&'static str>,
}

pub struct PreviousRecord {
    /// The entries of processes that this worker has not registered yet.
    unrestored: HashMap<String, RecordEntry>,
    folder: FolderKind,
    boot: Option<String>,
    is_resume_on: bool,
    last_alive: Option<SystemTime>,
    /// When runs resume without Core's word. There is none once Core has replied.
    resume_without_core_at: Deadline,
}

impl PreviousRecord {
    /// Call it as this worker takes over, before it changes the record.
    pub fn new(record: &SharedRecord, boot: Option<String>, is_resume_on: bool) -> Self {
        let (entries, folder): (Record, _) = (record.entries(), record.folder_kind());
        let mut resume_without_core_at = None;
        if folder == FolderKind::Named && !entries.is_empty() {
            resume_without_core_at = sync::after(Some(RESUME_WITHOUT_CORE_AFTER));
        }
        let (unrestored, last_alive) = (entries.into_iter().collect(), record.last_alive());
        Self { unrestored, folder, boot, is_resume_on, last_alive, resume_without_core_at }
    }

    /// Gives a process's entry once, with what it means for a process of this type.
    pub fn restore(&mut self, name: &str, kind: ProcessType) -> Option<Restoration> {
        let entry = self.unrestored.remove(name)?;
        let not_resumed = match entry.run.filter(|&run| rules::could_resume(run)) {
            Some(run) => self.obstacle_to_resuming(run.kind, kind),
            None => None,
        };
        let may_resume = self.is_resume_on && not_resumed.is_none();
        let recovery = entry.run.map(|run| rules::recover(run, kind, may_resume));
        let doubtful_offer =
            entry.offer.as_ref().filter(|offer| offer.boot.is_none() || offer.boot != self.boot);
        let restored = Restored {
            command: entry.run.map(|run| run.command),
            is_heard: entry.is_heard,
            is_resume_due: recovery == Some(Recovery::Resume),
            doubtful_start: doubtful_offer.map(|offer| offer.command),
            folder: self.folder,
        };
        Some(Restoration { entry, restored, recovery, not_resumed })
    }

    /// Undoes `restore`, with the entry as it is now.
    pub fn put_back(&mut self, name: &str, entry: RecordEntry) {
        self.unrestored.insert(name.into(), entry);
    }

    /// The runs that could resume, of the processes that are not registered.
    pub fn unrestored_resumes(&self) -> impl Iterator<Item = (&str, RecordedRun)> {
        let runs = self.unrestored.iter().filter_map(|(name, entry)| Some((&**name, entry.run?)));
        runs.filter(|&(_, run)| rules::could_resume(run))
    }

    /// Gives the entries of the processes that were never registered.
    pub fn take_unrestored(&mut self) -> HashMap<String, RecordEntry> {
        std::mem::take(&mut self.unrestored)
    }

    fn obstacle_to_resuming(&self, was: ProcessType, is: ProcessType) -> Option<&'static str> {
        if !self.is_resume_on {
            Some("resume is off")
        } else if was != is {
            Some("its type has changed")
        } else if self.is_too_old_to_resume() {
            Some("its last worker ended over 15 minutes ago, and state-dir is unset")
        } else {
            None
        }
    }

    /// A time in the future, after a step of the clock, counts as recent.
    pub fn is_too_old_to_resume(&self) -> bool {
        let is_recent = |alive: SystemTime| alive.elapsed().unwrap_or_default() <= RESUME_WITHIN;
        self.folder == FolderKind::Default && !self.last_alive.is_some_and(is_recent)
    }

    pub fn core_has_replied(&mut self) {
        self.resume_without_core_at = None;
    }

    /// Whether Core has been silent for so long that runs resume without it.
    pub fn may_resume_without_core(&self) -> bool {
        sync::has_passed(self.resume_without_core_at)
    }

    /// When the answer of `may_resume_without_core` changes.
    pub fn next_timer(&self) -> Deadline {
        self.resume_without_core_at.filter(|&at| at > Instant::now())
    }
}
