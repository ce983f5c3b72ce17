//! The dispatcher, as its runs see it. These calls come on the threads of the runs or the host.

use std::time::Duration;

use super::dispatcher::{Dispatcher, ShutdownProgress};
use crate::run::{Owner, Run, Stopper};
use crate::state_dir::{FolderKind, LONGEST_DISK_WAIT};

/// The default folder must not make a call block. This is ample for a write with no sync, which
/// covers a host that begins the work without waiting for Core.
const BRIEF_DISK_WAIT: Duration = Duration::from_millis(10);

impl Owner for Dispatcher {
    fn confirm(&self, run: &Run) -> bool {
        if self.transact(|transaction| transaction.record_start(run)) == Some(true) {
            self.wait_for_disk(run);
        }
        self.transact(|transaction| transaction.confirm_start(run)) == Some(true)
    }

    fn decline(&self, run: &Run, reason: &str) {
        self.transact(|transaction| {
            if let Some(id) = transaction.table.find_reservation(run) {
                let reason = transaction.serving.context.log.quote(reason, 500);
                transaction.fail_offer(id, &reason);
            }
        });
    }

    /// Only a rehearsal can be stopped in another's name.
    fn stop(&self, run: &Run, _: Stopper) {
        self.transact(|transaction| transaction.stop_for_host(run));
    }

    fn end(&self, run: &Run, failure: Option<&str>, stopper: Option<Stopper>) {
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
    fn wait_for_disk(&self, run: &Run) {
        let Some(record) = self.state().record().cloned() else { return };
        let position = record.position();
        if record.folder_kind() == FolderKind::Default {
            if run.is_hosted() {
                record.wait_briefly_for(position, BRIEF_DISK_WAIT);
            }
        } else {
            record.wait_for(position, LONGEST_DISK_WAIT);
            record.give_up_on(position);
        }
    }
}
