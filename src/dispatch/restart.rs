//! Applies the previous owner's record to the table. `recovery/rules.rs` makes the decisions.

use std::sync::Arc;

use super::table::SlotId;
use super::transaction::Transaction;
use crate::config::Level;
use crate::process::{Command, Offer, Process};
use crate::recovery::Restoration;
use crate::recovery::rules::{self, Interruption, RecordMatch, Recovery, Restored};
use crate::run::Outcome;
use crate::state_dir::record::{RecordedEnd, RecordedRun};
use crate::wire::request::Stream;

impl Transaction<'_> {
    /// This worker has become the owner of `state-dir`, so every process is restored.
    pub fn take_over(&mut self) {
        let Some(recorder) = &mut self.serving.recorder else { return };
        recorder.take_over();
        for id in self.table.ids() {
            self.restore(id);
        }
    }

    /// Gives a process what the previous record says of it, at a takeover or its registration.
    pub fn restore(&mut self, id: SlotId) {
        let slot = self.table.slot(id);
        let Some(recorder) = &mut self.serving.recorder else { return };
        let Some(Restoration { restored, last_run }) = recorder.restore(&slot.name, slot.kind)
        else {
            return;
        };
        self.table.set_restored(id, Some(restored));
        match last_run {
            None | Some((_, Recovery::Resume)) => {}
            Some((_, Recovery::Ended(end))) => {
                self.table.update(id, |process| process.end(end == RecordedEnd::Failed));
            }
            Some((run, Recovery::Interrupted(why))) => self.fail_interrupted(id, run, why),
        }
    }

    /// Compares Core's entry with what was restored. Unless the answer is `Resume`, the entry then
    /// takes the usual path.
    pub fn reconcile_restored(&mut self, id: SlotId, command: Command) -> RecordMatch {
        let Some(&restored) = self.table.slot(id).restored.as_deref() else {
            return RecordMatch::New;
        };
        let found = self.table.update(id, |process| restored.reconcile(process, command));
        if found == RecordMatch::Resume {
            self.offer_resume(id);
            return found;
        }
        self.cancel_resume(id);
        self.table.set_restored(id, None);
        if found == RecordMatch::Doubtful {
            let run = rules::begun(self.table.slot(id).kind, command.into());
            self.fail_interrupted(id, run, Interruption::PowerCut);
        }
        found
    }

    pub fn run_recovery_timers(&mut self) {
        let Some(recorder) = &mut self.serving.recorder else { return };
        recorder.close_crash_windows();
        if !recorder.may_resume_unconfirmed() || !self.takes_commands {
            return;
        }
        for id in self.table.ids() {
            if self.is_resume_due(id) && self.table.slot(id).is_state_known {
                self.offer_resume(id);
            }
        }
    }

    /// The run has begun again. Its command stays known, so that Core's copy starts no second run.
    pub fn mark_resumed(&mut self, id: SlotId) {
        if let Some(&restored) = self.table.slot(id).restored.as_deref() {
            self.table.set_restored(id, Some(Restored { is_resume_due: false, ..restored }));
        }
    }

    /// If a resume is due, it never happens, here or under a later owner.
    fn cancel_resume(&mut self, id: SlotId) {
        if let Some(recorder) = &self.serving.recorder
            && self.is_resume_due(id)
        {
            recorder.cancel_resume(&self.table.slot(id).name);
            self.table.set_restored(id, None);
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

    /// Says why a run has failed: in the run's own output, in a message, and in the status.
    fn fail_interrupted(&mut self, id: SlotId, run: RecordedRun, why: Interruption) {
        let (name, reason) = (Arc::clone(&self.table.slot(id).name), why.reason());
        let after_its_lines = rules::sequence_base(rules::resumed(run));
        if let Some(output) = self.output_for(&name, run.id, after_its_lines) {
            let line = format!("[Synapsys] {reason}\n");
            self.serving.context.output.write(&output, Stream::Stderr, line.as_bytes());
        }
        self.effects.log(Level::Error, format!("process \"{name}\" failed: {reason}"));
        self.table.update(id, |process| process.end(true));
        self.table.set_outcome(id, Outcome::new(run.id, Some(reason.into()), None));
        if let Some(recorder) = &self.serving.recorder {
            recorder.record_interruption(&name, run, why);
        }
    }
}
