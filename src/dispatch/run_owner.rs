//! The dispatcher, as its runs see it. These calls come on the threads of the runs or the host,
//! and wait for the disk between two transactions.

use std::time::Duration;

use super::dispatcher::{Dispatcher, ShutdownProgress};
use crate::run::{Owner, Run, Stopper};

impl Owner for Dispatcher {
    fn confirm(&self, run: &Run) -> bool {
        let recorded = self.transact(|transaction| transaction.record_start(run)).flatten();
        if recorded.is_some() {
            self.wait_for_disk();
        }
        self.transact(|transaction| transaction.confirm_start(run, recorded)) == Some(true)
    }

    fn decline(&self, run: &Run, reason: &str) {
        self.transact(|transaction| {
            if let Some(id) = transaction.table.find_reservation(run) {
                let reason = transaction.serving.context.log.quote(reason, 500);
                transaction.fail_offer(id, &reason);
            }
        });
    }

    fn stop(&self, run: &Run) {
        self.transact(|transaction| transaction.stop_for_host(run));
    }

    fn end(&self, run: &Run, failure: Option<&str>, stopper: Option<Stopper>) {
        self.transact(|transaction| transaction.record_end(run, failure.is_some()));
        self.wait_for_disk();
        self.transact(|transaction| transaction.end_run(run, failure, stopper));

        // Ownership of `state-dir` outlasts the shutdown for as long as a run does.
        let state = self.state();
        if let Some(record) = state.record()
            && state.shutdown == ShutdownProgress::BeatsEnded
            && !state.table.has_runs()
        {
            record.close(Duration::ZERO);
        }
    }
}

impl Dispatcher {
    fn wait_for_disk(&self) {
        let record = self.state().record().cloned();
        if let Some(record) = record {
            record.wait_for(record.position());
        }
    }
}
