//! Keeps the record in step with the runs, and restores what the last owner left. No call here
//! waits for the disk.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rules::{self, Interruption, Recovery, Restored};
use crate::process::{Offer, ProcessType};
use crate::state_dir::record::{
    CommandId, RecordEntry, RecordedEnd, RecordedOffer, RecordedRun, RecordedStop,
};
use crate::state_dir::{Durability, SharedRecord};
use crate::sync::{self, Deadline};
use crate::sys;

/// With no reply from Core for this long, runs resume without one.
const RESUME_UNCONFIRMED_AFTER: Duration = Duration::from_secs(30);
/// A crash this soon after a resume may be that run's doing.
const CRASH_WINDOW: Duration = Duration::from_secs(60);

/// What the previous record says of a process.
pub struct Restoration {
    pub restored: Restored,
    /// Its last run, if it had one, and what that run becomes.
    pub last_run: Option<(RecordedRun, Recovery)>,
}

pub struct Recorder {
    record: Arc<SharedRecord>,
    boot: Option<String>,
    /// The `resume` setting.
    may_resume: bool,
    has_taken_over: bool,
    /// The processes on the previous record that this worker has not registered yet.
    unrestored: HashSet<String>,
    /// When runs resume without Core's word. There is none once Core has replied.
    resume_unconfirmed_at: Deadline,
    /// When each recent resume stops counting towards a crash loop, earliest first.
    crash_windows: VecDeque<(Instant, String)>,
}

impl Recorder {
    pub fn new(record: Arc<SharedRecord>, may_resume: bool) -> Self {
        Self {
            record,
            boot: sys::host::boot_id(),
            may_resume,
            has_taken_over: false,
            unrestored: HashSet::new(),
            resume_unconfirmed_at: None,
            crash_windows: VecDeque::new(),
        }
    }

    pub fn record(&self) -> &Arc<SharedRecord> {
        &self.record
    }

    pub fn is_standing_by(&self) -> bool {
        !self.has_taken_over
    }

    /// The record now holds what the last owner left, and `restore` can be called.
    pub fn take_over(&mut self) {
        self.has_taken_over = true;
        self.unrestored = self.record.names().into_iter().collect();
        if !self.unrestored.is_empty() {
            self.resume_unconfirmed_at = sync::after(Some(RESUME_UNCONFIRMED_AFTER));
        }
    }

    /// What the previous record says of a process. It is given once.
    pub fn restore(&mut self, name: &str, kind: ProcessType) -> Option<Restoration> {
        self.unrestored.take(name)?;
        let RecordEntry { run, offer } = self.record.get(name);
        let recovery = run.map(|run| rules::recover(run, kind, self.may_resume));
        let was_shut_down = run.is_some_and(|run| run.stop == Some(RecordedStop::Shutdown));
        if was_shut_down && matches!(recovery, Some(Recovery::Ended(_))) {
            // A later owner must not resume what this one has not.
            self.cancel_resume(name);
        }
        let is_from_another_boot =
            |offer: &RecordedOffer| offer.boot.is_none() || offer.boot != self.boot;
        let restored = Restored {
            command: run.map(|run| run.command),
            is_resume_due: recovery == Some(Recovery::Resume),
            doubtful_start: offer.filter(is_from_another_boot).map(|offer| offer.command),
        };
        Some(Restoration { restored, last_run: run.zip(recovery) })
    }

    /// The process went before Core had heard of it, so its record still counts if it comes back.
    pub fn restore_again_later(&mut self, name: &str) {
        self.unrestored.insert(name.into());
    }

    pub fn core_has_replied(&mut self) {
        self.resume_unconfirmed_at = None;
    }

    /// Whether Core has been silent for so long that runs resume without it.
    pub fn may_resume_unconfirmed(&self) -> bool {
        sync::has_passed(self.resume_unconfirmed_at)
    }

    /// A run that has lasted since its resume was not the cause of the crashes before it.
    pub fn close_crash_windows(&mut self) {
        while self.crash_windows.front().is_some_and(|&(end, _)| end <= Instant::now()) {
            if let Some((_, name)) = self.crash_windows.pop_front() {
                self.change_run(&name, Durability::Written, |run| run.crashes = 0);
            }
        }
    }

    /// When the answer of `may_resume_unconfirmed` changes, or a crash window is to be closed.
    pub fn next_timer(&self) -> Deadline {
        let resume_at = self.resume_unconfirmed_at.filter(|&at| at > Instant::now());
        sync::earlier(resume_at, self.crash_windows.front().map(|&(end, _)| end))
    }

    pub fn record_offer(&self, name: &str, start: CommandId) {
        let offer = RecordedOffer { command: start, boot: self.boot.clone() };
        self.record.change(name, Durability::Synced, |entry| entry.offer = Some(offer));
    }

    /// What the record will say once the run on offer has begun.
    pub fn run_on_offer(&self, name: &str, kind: ProcessType, offer: Offer) -> Option<RecordedRun> {
        match offer {
            Offer::Start(command) => Some(rules::begun(kind, command.into())),
            Offer::Resume => self.record.get(name).run.map(rules::resumed),
        }
    }

    /// Returns the run that it replaces, for `undo_beginning`.
    pub fn record_beginning(&mut self, name: &str, run: RecordedRun) -> Option<RecordedRun> {
        let replaced = self.record.get(name).run;
        let begun = RecordEntry { run: Some(run), offer: None };
        self.record.change(name, Durability::Written, |entry| *entry = begun);
        if run.attempt > 0 {
            self.crash_windows.push_back((Instant::now() + CRASH_WINDOW, name.into()));
        }
        replaced
    }

    /// The run did not begin after all. Anything newer that is on record by now stays.
    pub fn undo_beginning(&self, name: &str, run: RecordedRun, replaced: Option<RecordedRun>) {
        self.record.change(name, Durability::Written, |entry| {
            if entry.run == Some(run) {
                entry.run = replaced;
            }
        });
    }

    /// A command was acknowledged during the run, so that is the one that Core will echo.
    pub fn record_command(&self, name: &str, command: CommandId) {
        self.change_run(name, Durability::Written, |run| run.command = command);
    }

    pub fn record_stop(&self, name: &str, stop: RecordedStop) {
        self.change_run(name, Durability::Written, |run| run.stop = Some(stop));
    }

    pub fn record_end(&self, name: &str, end: RecordedEnd, is_shutting_down: bool) {
        self.change_run(name, Durability::Synced, |run| {
            run.end = Some(end);
            // The host may have seen the request for a shutdown before any run was told of it.
            if is_shutting_down && run.stop.is_none() {
                run.stop = Some(RecordedStop::Shutdown);
            }
        });
    }

    pub fn record_interruption(&self, name: &str, run: RecordedRun, why: Interruption) {
        // A later owner would draw the same conclusion from the record as it stands. It is left
        // so, and then that owner can still deliver the line that this one may fail to.
        if why == Interruption::ProgramEnded && !rules::could_resume(run) {
            return;
        }
        let failed = RecordedRun { end: Some(RecordedEnd::Failed), ..rules::never_to_resume(run) };
        self.record.change(name, Durability::Written, |entry| entry.run = Some(failed));
    }

    pub fn cancel_resume(&self, name: &str) {
        self.change_run(name, Durability::Written, |run| *run = rules::never_to_resume(*run));
    }

    /// The process was removed, and Core has heard its last state.
    pub fn forget(&self, name: &str) {
        self.record.change(name, Durability::Written, |entry| *entry = RecordEntry::default());
    }

    /// At a shutdown, a resume lapses if its process was never registered. The other processes
    /// that were never registered are forgotten.
    pub fn forget_unrestored(&self) {
        for name in &self.unrestored {
            self.record.change(name, Durability::Synced, |entry| {
                let lapsed = entry.run.filter(|&run| rules::could_resume(run));
                *entry = RecordEntry { run: lapsed.map(rules::never_to_resume), offer: None };
            });
        }
    }

    fn change_run(
        &self,
        name: &str,
        durability: Durability,
        change: impl FnOnce(&mut RecordedRun),
    ) {
        self.record.change(name, durability, |entry| {
            if let Some(run) = &mut entry.run {
                change(run);
            }
        });
    }
}
