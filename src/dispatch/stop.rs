//! Stops runs, and takes note of their ends.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::effects::Notice;
use super::table::SlotId;
use super::transaction::Transaction;
use crate::config::Level;
use crate::process::Process;
use crate::run::{Ending, Outcome, Run, Stopper};
use crate::state_dir::record::{RecordedEnd, RecordedStop};

impl Transaction<'_> {
    /// A stop that the program itself asked for.
    pub fn stop_for_host(&mut self, run: &Run) {
        if let Some(id) = self.table.find_run(run)
            && self.table.update(id, Process::stop)
        {
            self.signal_stop(id, Stopper::Host);
            let message = format!("process \"{}\" was asked to stop by this program", run.name());
            self.effects.log(Level::Info, message);
        }
    }

    /// Withdraws every offer, and asks every run to stop.
    pub fn stop_for_shutdown(&mut self) {
        for id in self.table.ids() {
            self.table.update(id, Process::withdraw_offer);
            if self.table.update(id, Process::stop) {
                self.signal_stop(id, Stopper::Shutdown);
            }
        }
    }

    /// Tells the run of a process that has just become `stopping`.
    pub fn signal_stop(&mut self, id: SlotId, by: Stopper) {
        let slot = self.table.slot(id);
        let Some(run) = &slot.run else { return };
        if run.signal_stop(by)
            && let Some(recorder) = &self.serving.recorder
        {
            let stop = match by {
                Stopper::Shutdown => RecordedStop::Shutdown,
                Stopper::Operator | Stopper::Host => RecordedStop::Asked,
            };
            recorder.record_stop(&slot.name, stop);
        }
        if run.is_hosted() {
            self.effects.notices.push(Notice::Stop(Arc::clone(&slot.name)));
        }
        self.effects.stops.push(Arc::clone(run));
    }

    /// Delivers every stop again, if some stop hook got no thread.
    pub fn retry_deferred_hooks(&mut self) {
        if self.serving.run_context.has_deferred_hooks.swap(false, Relaxed) {
            self.effects.stops.extend(self.table.runs().filter(|run| run.should_stop()).cloned());
        }
    }

    /// This precedes `end_run`, so that Core never hears of an end that a restart would deny.
    pub fn record_end(&mut self, run: &Run, has_failed: bool) {
        if let Some(recorder) = &self.serving.recorder {
            let end = if has_failed { RecordedEnd::Failed } else { RecordedEnd::Idle };
            recorder.record_end(run.name(), end, !self.takes_commands);
        }
    }

    pub fn end_run(&mut self, run: &Run, failure: Option<&str>, stopper: Option<Stopper>) {
        let Some(id) = self.table.find_run(run) else { return };
        let reason = failure.map(|reason| self.serving.context.log.quote(reason, 500));
        let outcome = Outcome::new(run.id(), reason, stopper);
        let (level, what) = match (&outcome.reason, outcome.result) {
            (Some(reason), _) => (Level::Error, format!("failed: {reason}")),
            (None, Ending::Stopped) => (Level::Info, "stopped".into()),
            (None, _) => (Level::Info, "finished".into()),
        };
        self.effects.log(level, format!("process \"{}\" {what}", run.name()));
        self.table.end_run(id, outcome);
        // A shutdown's final beat waits for the last run.
        if !self.takes_commands && !self.table.has_runs() {
            self.effects.wakes_heartbeat = true;
        }
    }

    /// Lets go of the removed processes whose last state was in the revision that Core has heard.
    pub fn delete_removed(&mut self, heard: u64) {
        for name in self.table.delete_removed(heard) {
            if let Some(recorder) = &self.serving.recorder {
                recorder.forget(&name);
            }
        }
    }

    pub fn warn_of_live_runs(&mut self) {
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
}
