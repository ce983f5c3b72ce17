//! Applies the previous owner's record to the table. `recovery/rules.rs` makes the decisions.

use std::sync::Arc;

use super::table::SlotId;
use super::transaction::{Ownership, Transaction};
use crate::config::Level;
use crate::output::plain_text;
use crate::process::{Command, Offer, Process};
use crate::recovery::rules::{self, Interruption, RecordMatch, Recovery, Restored};
use crate::recovery::{PreviousRecord, Recorder, Restoration};
use crate::run::{Outcome, Stopper};
use crate::state_dir::record::{RecordEntry, RecordedEnd, RecordedRun};
use crate::wire::request::Stream;

impl Transaction<'_> {
    /// This worker has become the owner of `state-dir`, so every process is restored. It has no
    /// runs, and what it knew as an earlier owner is out of date.
    pub fn take_over(&mut self) {
        let Some(record) = &self.serving.record else { return };
        let (boot, is_resume_on) = (&self.serving.boot, self.serving.context.config.resume);
        self.serving.ownership = Some(Ownership {
            previous: PreviousRecord::new(record, boot.clone(), is_resume_on),
            recorder: Recorder::new(Arc::clone(record), boot.clone()),
        });
        for id in self.table.ids() {
            self.table.reset(id);
            self.restore(id);
        }
        // This owner has touched the lock, so the next could not tell how old the rest are.
        if let Some(ownership) = &self.serving.ownership
            && ownership.previous.is_too_old_to_resume()
        {
            for (name, run) in ownership.previous.unrestored_resumes() {
                ownership.recorder.record_lapse(name, run);
            }
        }
    }

    /// Another worker has become the owner in this one's place, and will run its jobs.
    pub fn step_down(&mut self) {
        self.serving.ownership = None;
        self.stop_everything(Stopper::Host);
        self.effects.log(Level::Error, "standing by, and stopping all runs: the lock in state-dir was deleted, and another worker with this name has the new one".into());
    }

    /// Gives a process what the previous record says of it, at a takeover or its registration.
    pub fn restore(&mut self, id: SlotId) {
        let (name, kind) = (Arc::clone(&self.table.slot(id).name), self.table.slot(id).kind);
        let Some(ownership) = &mut self.serving.ownership else { return };
        let Some(restoration) = ownership.previous.restore(&name, kind) else { return };
        let Restoration { mut entry, restored, recovery, not_resumed } = restoration;
        // An older version may have recorded escapes, and a token that they kept from the mask.
        let tokens = self.serving.context.log.hidden_tokens();
        entry.reason = entry.reason.map(|reason| tokens.redact(&plain_text(&reason)).into());
        self.table.set_restored(id, Some(restored));
        if let Some(why) = not_resumed {
            self.cancel_resume(&name, why);
        }
        let Some((run, recovery)) = entry.run.zip(recovery) else { return };
        match recovery {
            Recovery::Resume => self.restore_outcome(id, run, &entry),
            Recovery::Ended(end) => {
                self.table.update(id, |process| process.end(end == RecordedEnd::Failed));
                self.restore_outcome(id, run, &entry);
                if entry.has_unsent_lines {
                    self.tell_of_lost_lines(id, run, entry.reason.as_deref());
                }
            }
            Recovery::Interrupted(why) => self.fail_interrupted(id, run, why),
        }
    }

    /// The process has gone before Core heard of it, so its record still counts if it comes back.
    pub fn undo_restore(&mut self, name: &str) {
        if let (Some(record), Some(ownership)) = (&self.serving.record, &mut self.serving.ownership)
        {
            ownership.previous.put_back(name, record.get(name));
        }
    }

    /// Compares Core's entry with what was restored. Unless the answer is `Resume`, the entry then
    /// takes the usual path.
    pub fn reconcile_restored(&mut self, id: SlotId, command: Command) -> RecordMatch {
        self.restore_again_if_too_old(id);
        let Some(&restored) = self.table.slot(id).restored.as_deref() else {
            return RecordMatch::New;
        };
        let name = Arc::clone(&self.table.slot(id).name);
        let found = self.table.update(id, |process| restored.reconcile(process, command));
        if found == RecordMatch::Resume {
            self.offer_resume(id);
            return found;
        }
        self.table.set_restored(id, None);
        if restored.is_resume_due {
            self.withdraw_offer(id);
            let is_later = restored.command.is_some_and(|ours| command.token > ours.token);
            let why = if is_later {
                "Core has had another command for it since"
            } else {
                "Core does not know its run"
            };
            let run = self.serving.record.as_ref().and_then(|record| record.get(&name).run);
            self.cancel_resume(&name, why);
            // It was shown as `idle` only because it was to resume. If Core has a later command for
            // it, a crash no longer matters.
            match run.map(|run| (run, rules::recover(run, run.kind, false))) {
                Some((_, Recovery::Ended(RecordedEnd::Failed))) => {
                    self.table.update(id, |process| process.end(true));
                }
                Some((run, Recovery::Interrupted(why))) if found == RecordMatch::Known => {
                    self.fail_interrupted(id, run, why);
                }
                _ => {}
            }
        }
        if found == RecordMatch::Doubtful {
            let run = rules::begun(self.table.slot(id).kind, command.into());
            self.fail_interrupted(id, run, Interruption::PowerCut);
        } else if found == RecordMatch::Foreign {
            self.table.reset(id);
            if let Some(recorder) = self.serving.recorder() {
                recorder.forget(&name);
            }
        }
        found
    }

    pub fn run_recovery_timers(&mut self) {
        let Some(ownership) = &mut self.serving.ownership else { return };
        ownership.recorder.close_crash_windows();
        if !ownership.previous.may_resume_without_core() || !self.takes_commands {
            return;
        }
        for id in self.table.ids() {
            if self.is_resume_due(id) && self.table.slot(id).is_state_known {
                self.offer_resume(id);
            }
        }
    }

    /// The run has begun again. If that was without Core's word, its command stays known, so that
    /// Core's copy of it starts no second run.
    pub fn mark_resumed(&mut self, id: SlotId) {
        let slot = self.table.slot(id);
        let unconfirmed = slot.restored.as_deref().filter(|_| slot.process.report().ack_token == 0);
        let restored = unconfirmed.map(|&restored| Restored { is_resume_due: false, ..restored });
        self.table.set_restored(id, restored);
    }

    /// At a shutdown, deals with the processes on record that this worker never registered.
    pub fn leave_unrestored(&mut self) {
        let Some(ownership) = &mut self.serving.ownership else { return };
        for (name, entry) in ownership.previous.take_unrestored() {
            if let Some(run) = entry.run.filter(|&run| rules::could_resume(run)) {
                if let Some(recorder) = self.serving.recorder() {
                    recorder.record_lapse(&name, run);
                }
                self.cancel_resume(&name, "this program never registered it");
            } else if rules::is_of_no_use(&entry)
                && let Some(recorder) = self.serving.recorder()
            {
                recorder.forget(&name);
            }
        }
    }

    /// The resume never happens, here or under a later owner.
    pub fn cancel_resume(&mut self, name: &str, why: &str) {
        if let Some(recorder) = self.serving.recorder() {
            recorder.cancel_resume(name);
        }
        self.effects.log(Level::Info, format!("process \"{name}\" is not resumed: {why}"));
    }

    /// Cancels a resume that is due, or that a shutdown has left for the next owner. Returns whether
    /// there was one.
    pub fn cancel_resume_for_host(&mut self, name: &str) -> bool {
        let Some(id) = self.table.find(name) else { return false };
        let restored = self.table.slot(id).restored.as_deref().copied();
        if let Some(restored) = restored.filter(|restored| restored.is_resume_due) {
            self.withdraw_offer(id);
            // Its command stays known, so that Core's copy of it starts no run.
            self.table.set_restored(id, Some(Restored { is_resume_due: false, ..restored }));
        } else {
            let record = self.serving.record.as_ref().filter(|_| self.serving.ownership.is_some());
            let run = record.and_then(|record| record.get(name).run);
            if !run.is_some_and(|run| run.stop.is_some() && rules::could_resume(run)) {
                return false;
            }
        }
        self.cancel_resume(name, "it was asked to stop by this program");
        true
    }

    /// Core can take so long to answer that a resume which was due at the takeover is no longer.
    fn restore_again_if_too_old(&mut self, id: SlotId) {
        let ownership = self.serving.ownership.as_ref();
        if self.is_resume_due(id) && ownership.is_some_and(|it| it.previous.is_too_old_to_resume())
        {
            self.withdraw_offer(id);
            self.undo_restore(&Arc::clone(&self.table.slot(id).name));
            self.restore(id);
        }
    }

    fn is_resume_due(&self, id: SlotId) -> bool {
        self.table.slot(id).restored.as_ref().is_some_and(|restored| restored.is_resume_due)
    }

    fn offer_resume(&mut self, id: SlotId) {
        if self.table.update(id, Process::offer_resume) {
            self.offer_run(id, Offer::Resume);
        }
    }

    fn restore_outcome(&mut self, id: SlotId, run: RecordedRun, entry: &RecordEntry) {
        let Some(end) = run.end else { return };
        let reason = (end == RecordedEnd::Failed)
            .then(|| entry.reason.clone().unwrap_or_else(|| "no reason is on record".into()));
        self.table.set_outcome(id, Outcome::new(run.id, reason, run.stop.is_some()));
    }

    /// Says why a run has failed: in the run's own output, in a message, and in the status.
    fn fail_interrupted(&mut self, id: SlotId, run: RecordedRun, why: Interruption) {
        let (name, reason) = (Arc::clone(&self.table.slot(id).name), why.reason());
        if let Some(recorder) = self.serving.recorder() {
            recorder.record_interruption(&name, run, reason);
        }
        self.add_last_line(id, run, reason);
        self.effects.log(Level::Error, format!("process \"{name}\" failed: {reason}"));
        self.table.update(id, |process| process.end(true));
        self.table.set_outcome(id, Outcome::new(run.id, Some(reason.into()), false));
    }

    fn tell_of_lost_lines(&mut self, id: SlotId, run: RecordedRun, failure: Option<&str>) {
        let lost = "output was lost: the worker's program ended before Core had confirmed it all";
        match failure {
            Some(reason) => {
                self.add_last_line(id, run, &format!("{lost}; the run failed: {reason}"))
            }
            None => self.add_last_line(id, run, lost),
        }
    }

    /// Adds a line to a run of the last owner's, after any that it can have sent.
    fn add_last_line(&mut self, id: SlotId, run: RecordedRun, text: &str) {
        let name = Arc::clone(&self.table.slot(id).name);
        let sequence_base = rules::sequence_base(rules::resumed(run));
        let Some(output) = self.output_for(&name, run.id, sequence_base) else { return };
        let line = format!("[Synapsys] {text}\n");
        self.serving.context.output.write(&output, Stream::Stderr, line.as_bytes());
        if let Some(recorder) = self.serving.recorder() {
            recorder.record_unsent_lines(&name, output);
        }
    }
}
