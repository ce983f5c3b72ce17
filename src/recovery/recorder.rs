//! Keeps the record in step with the runs. No call here waits for the disk.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rules::{self, Recovery};
use crate::output::RunOutput;
use crate::process::{Offer, ProcessType};
use crate::state_dir::record::{
    CommandId, RecordEntry, RecordedEnd, RecordedOffer, RecordedRun, RecordedStop,
};
use crate::state_dir::{Durability, FolderKind, SharedRecord};
use crate::sync::Deadline;

/// A crash this soon after a resume may be that run's doing.
const CRASH_WINDOW: Duration = Duration::from_secs(60);

/// There is one for as long as this worker is the owner.
pub struct Recorder {
    record: Arc<SharedRecord>,
    boot: Option<String>,
    /// Runs that are on record and not confirmed yet, each with the entry that it replaced.
    unconfirmed: HashMap<String, (RecordedRun, RecordEntry)>,
    /// The processes whose command on record is acknowledged, in no beat that Core has answered.
    unheard: HashSet<String>,
    /// The output of ended runs, until Core has all of it.
    unsent: HashMap<String, Arc<RunOutput>>,
    /// When each recent resume stops counting towards a crash loop, earliest first.
    crash_windows: VecDeque<(Instant, String)>,
}

impl Recorder {
    pub fn new(record: Arc<SharedRecord>, boot: Option<String>) -> Self {
        Self {
            record,
            boot,
            unconfirmed: HashMap::new(),
            unheard: HashSet::new(),
            unsent: HashMap::new(),
            crash_windows: VecDeque::new(),
        }
    }

    /// A run that has lasted since its resume was not the cause of the crashes before it.
    pub fn close_crash_windows(&mut self) {
        while self.crash_windows.front().is_some_and(|&(end, _)| end <= Instant::now()) {
            if let Some((_, name)) = self.crash_windows.pop_front() {
                self.change_run(&name, |run| run.crashes = 0);
            }
        }
    }

    /// When a crash window is next to be closed.
    pub fn next_timer(&self) -> Deadline {
        self.crash_windows.front().map(|&(end, _)| end)
    }

    /// With the default folder Core hears of a start before its body begins. That outlasts a power
    /// cut too, so no offer need be synced.
    pub fn record_offer(&self, name: &str, start: CommandId) {
        if self.record.folder_kind() == FolderKind::Named {
            let offer = RecordedOffer { command: start, boot: self.boot.clone() };
            self.record.change(name, Durability::Synced, |entry| entry.offer = Some(offer));
        }
    }

    /// What the record will say once the run on offer has begun.
    pub fn run_on_offer(&self, name: &str, kind: ProcessType, offer: Offer) -> Option<RecordedRun> {
        match offer {
            Offer::Start(command) => Some(rules::begun(kind, command.into())),
            Offer::Resume => self.record.get(name).run.map(rules::resumed),
        }
    }

    /// `keep_beginning` or `undo_beginning` must follow.
    pub fn record_beginning(&mut self, name: &str, run: RecordedRun) {
        let replaced = match self.unconfirmed.remove(name) {
            Some((_, replaced)) => replaced,
            None => RecordEntry { offer: None, ..self.record.get(name) },
        };
        // A resume acknowledges nothing new, so Core has heard as much as it had.
        let is_heard = run.attempt > 0 && replaced.is_heard;
        self.unconfirmed.insert(name.into(), (run, replaced));
        self.unheard.remove(name);
        self.unsent.remove(name);
        let begun = RecordEntry { run: Some(run), is_heard, ..RecordEntry::default() };
        self.record.change(name, Durability::Written, |entry| *entry = begun);
    }

    pub fn keep_beginning(&mut self, name: &str) {
        if let Some((run, _)) = self.unconfirmed.remove(name)
            && run.attempt > 0
        {
            self.crash_windows.push_back((Instant::now() + CRASH_WINDOW, name.into()));
        }
    }

    /// The run will not begin after all, so the next owner must find its start still to be run.
    pub fn undo_beginning(&mut self, name: &str) {
        if let Some((_, replaced)) = self.unconfirmed.remove(name) {
            self.record.change(name, Durability::Written, |entry| *entry = replaced);
        }
    }

    /// A later command was acknowledged, and that is the one that Core will echo.
    pub fn record_command(&self, name: &str, command: CommandId) {
        self.record.change(name, Durability::Written, |entry| {
            if let Some(run) = entry.run.as_mut().filter(|run| run.command != command) {
                run.command = command;
                entry.is_heard = false;
            }
        });
    }

    /// Beats acknowledge the command on record from now on.
    pub fn expect_to_be_heard(&mut self, name: &str) {
        let entry = self.record.get(name);
        if entry.run.is_some() && !entry.is_heard {
            self.unheard.insert(name.into());
        }
    }

    /// Core has answered a beat. `is_heard` tells whether that showed a process as it is now.
    pub fn record_what_core_has(&mut self, is_heard: impl Fn(&str) -> bool) {
        for name in self.unheard.extract_if(|name| is_heard(name)) {
            self.record.change(&name, Durability::Written, |entry| entry.is_heard = true);
        }
        for (name, _) in self.unsent.extract_if(|_, output| !output.has_unconfirmed_lines()) {
            self.record.change(&name, Durability::Written, |entry| entry.has_unsent_lines = false);
        }
    }

    pub fn record_stop(&self, name: &str, stop: RecordedStop) {
        self.change_run(name, |run| run.stop = Some(stop));
    }

    /// `failure` must not hold the token.
    pub fn record_end(&self, name: &str, failure: Option<&str>, is_shutting_down: bool) {
        self.record.change(name, Durability::Synced, |entry| {
            let Some(run) = &mut entry.run else { return };
            run.end = Some(if failure.is_some() { RecordedEnd::Failed } else { RecordedEnd::Idle });
            // The host may have seen the request for a shutdown before any run was told of it.
            if is_shutting_down && run.stop.is_none() {
                run.stop = Some(RecordedStop::Shutdown);
            }
            entry.reason = failure.map(Into::into);
        });
    }

    /// An ended run's lines are only in memory, so a crash would lose those that Core lacks.
    pub fn record_unsent_lines(&mut self, name: &str, output: Arc<RunOutput>) {
        if output.has_unconfirmed_lines() {
            self.record.change(name, Durability::Written, |entry| entry.has_unsent_lines = true);
            self.unsent.insert(name.into(), output);
        }
    }

    pub fn record_interruption(&self, name: &str, run: RecordedRun, reason: &str) {
        let failed = RecordedRun { end: Some(RecordedEnd::Failed), ..rules::never_to_resume(run) };
        self.record.change(name, Durability::Written, |entry| {
            entry.is_heard &= entry.run.is_some_and(|before| before.command == run.command);
            entry.run = Some(failed);
            entry.reason = Some(reason.into());
        });
    }

    /// The resume of a process that this worker does not have lapses. If its program had crashed it
    /// has failed, and whoever has the process next is to say so in its output.
    pub fn record_lapse(&self, name: &str, run: RecordedRun) {
        if let Recovery::Interrupted(why) = rules::recover(run, run.kind, false) {
            self.record_interruption(name, run, why.reason());
            self.record.change(name, Durability::Written, |entry| entry.has_unsent_lines = true);
        }
        self.cancel_resume(name);
    }

    pub fn cancel_resume(&self, name: &str) {
        self.change_run(name, |run| *run = rules::never_to_resume(*run));
    }

    pub fn forget(&mut self, name: &str) {
        self.unheard.remove(name);
        self.unsent.remove(name);
        self.record.change(name, Durability::Written, |entry| *entry = RecordEntry::default());
    }

    fn change_run(&self, name: &str, change: impl FnOnce(&mut RecordedRun)) {
        self.record.change(name, Durability::Written, |entry| {
            if let Some(run) = &mut entry.run {
                change(run);
            }
        });
    }
}
