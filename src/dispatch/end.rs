//! Takes note of the end of a run.
//!
//! Core must never hear of an end that a restart would deny, so beats show the state before it
//! until it is on the disk. The thread that reports the end does not wait for that.

use std::time::Instant;

use super::table::UnrecordedEnd;
use super::transaction::Transaction;
use crate::config::Level;
use crate::run::{Ending, Outcome, Run, Stopper};
use crate::state_dir::LONGEST_DISK_WAIT;

impl Transaction<'_> {
    pub fn end_run(&mut self, run: &Run, failure: Option<&str>, stopper: Option<Stopper>) {
        let Some(id) = self.table.find_run(run) else { return };
        let reason = failure.map(|reason| self.serving.context.log.quote(reason, 500));
        let unrecorded = self.record_end(run, reason.as_deref());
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

    /// Lets beats show the ends that are on the disk by now, or that have waited for too long.
    pub fn release_recorded_ends(&mut self) {
        let Some(record) = &self.serving.record else { return };
        let now = Instant::now();
        self.table.release_ends(|end| {
            if end.give_up_at <= now {
                record.give_up_on(end.position);
            }
            record.has_passed(end.position)
        });
    }

    /// Lets go of the removed processes whose last state was in the revision that Core has heard.
    pub fn delete_removed(&mut self, heard: u64) {
        for name in self.table.delete_removed(heard) {
            if let Some(recorder) = self.serving.recorder() {
                recorder.forget(&name);
            }
        }
    }

    /// The final beat is next, and waits neither for runs nor for the disk.
    pub fn stop_waiting_for_runs(&mut self) {
        self.table.release_ends(|_| true);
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

    fn record_end(&mut self, run: &Run, failure: Option<&str>) -> Option<UnrecordedEnd> {
        let recorder = self.serving.recorder()?;
        recorder.record_end(run.name(), failure, !self.takes_commands);
        if let Some(output) = run.output() {
            recorder.record_unsent_lines(run.name(), output);
        }
        let record = self.serving.record.as_ref()?;
        let (position, give_up_at) = (record.position(), Instant::now() + LONGEST_DISK_WAIT);
        (!record.has_passed(position)).then_some(UnrecordedEnd { position, give_up_at })
    }
}
