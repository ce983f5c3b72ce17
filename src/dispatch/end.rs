//! Takes note of the end of a run, and lets go of removed processes.

use super::transaction::Transaction;
use super::unrecorded::{Change, Unrecorded};
use crate::config::Level;
use crate::run::{Ending, Outcome, Run, Stopper};

impl Transaction<'_> {
    pub fn end_run(&mut self, run: &Run, failure: Option<&str>, stopper: Option<Stopper>) {
        let Some(id) = self.table.find_run(run) else { return };
        let reason = failure.map(|reason| self.serving.context.log.quote(reason, 500));
        self.record_end(run, reason.as_deref());
        let record = self.serving.record.as_ref();
        let unrecorded =
            record.and_then(|record| Unrecorded::new(Change::End, self.table.report(id), record));
        let outcome = Outcome::new(run.id(), reason, stopper.is_some());
        let (level, what) = match (&outcome.reason, outcome.result) {
            (Some(reason), _) => (Level::Error, format!("failed: {reason}")),
            (None, Ending::Stopped) => (Level::Info, "stopped".into()),
            (None, _) => (Level::Info, "finished".into()),
        };
        self.effects.log(level, format!("process \"{}\" {what}", run.name()));
        self.table.end_run(id, outcome, unrecorded);
        // The heartbeat has a new timer, or its final beat or a takeover may wait for this run.
        if unrecorded.is_some() || !self.table.has_runs() {
            self.effects.wakes_heartbeat = true;
        }
    }

    /// Lets go of the removed processes whose last state was in the revision that Core has heard.
    pub fn delete_removed(&mut self, heard: u64) {
        for slot in self.table.delete_removed(heard) {
            if slot.restored.is_some_and(|restored| restored.is_resume_due) {
                self.cancel_resume(&slot.name, "this program has removed it");
            }
            if let Some(recorder) = self.serving.recorder() {
                recorder.forget(&slot.name);
            }
        }
    }

    /// The final beat is next, and waits neither for runs nor for the disk.
    pub fn stop_waiting_for_runs(&mut self) {
        self.table.show_changes(|_| true);
        for run in self.table.runs() {
            self.effects.log(
                Level::Warning,
                format!(
                    "process \"{}\" did not stop within the shutdown budget, and is left running",
                    run.name()
                ),
            );
        }
    }

    fn record_end(&mut self, run: &Run, failure: Option<&str>) {
        let Some(recorder) = self.serving.recorder() else { return };
        recorder.record_end(run.name(), failure, !self.takes_commands);
        if let Some(output) = run.output() {
            recorder.record_unsent_lines(run.name(), output);
        }
    }
}
