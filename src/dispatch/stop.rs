//! Stops runs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::effects::Notice;
use super::table::SlotId;
use super::transaction::Transaction;
use crate::config::Level;
use crate::process::Process;
use crate::run::{Run, Stopper};
use crate::state_dir::record::RecordedStop;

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
    pub fn stop_everything(&mut self, by: Stopper) {
        for id in self.table.ids() {
            self.withdraw_offer(id);
            if self.table.update(id, Process::stop) {
                self.signal_stop(id, by);
            }
        }
        // A run holds its dispatcher, so none may stay in the list once beats have ended.
        let held = self.serving.start_beat.take_all();
        self.release(held);
    }

    /// Tells the run of a process that has just become `stopping`.
    pub fn signal_stop(&mut self, id: SlotId, by: Stopper) {
        let slot = self.table.slot(id);
        let Some(run) = &slot.run else { return };
        if run.signal_stop(by)
            && let Some(recorder) = self.serving.recorder()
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
        self.release(vec![Arc::clone(run)]);
    }

    /// Delivers every stop again, if some stop hook got no thread.
    pub fn retry_deferred_hooks(&mut self) {
        if self.serving.run_context.has_deferred_hooks.swap(false, Relaxed) {
            self.effects
                .stops
                .extend(self.table.runs().filter(|run| run.is_stop_signalled()).cloned());
        }
    }
}
