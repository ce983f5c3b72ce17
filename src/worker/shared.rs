//! What a worker's handle, its heartbeat and its runs have in common, started or not.

use std::sync::{Arc, Mutex, MutexGuard};

use super::table::Table;
use crate::events::{Events, Hint};
use crate::process::Process;
use crate::run::Stopper;
use crate::sync::{Bell, Latch, lock};
use crate::sys::doorbell::Doorbell;

#[derive(Default)]
pub struct Shared {
    table: Mutex<Table>,
    pub events: Arc<Events>,
    pub offers_bell: Bell,
    /// Wakes the heartbeat thread.
    pub wake: Arc<Doorbell>,
    pub shutdown_requested: Latch,
    /// The heartbeat is over, or will never begin.
    pub finished: Latch,
}

impl Shared {
    /// A signal handler can only set a flag, so whoever next needs the table carries out the request.
    pub fn table(&self) -> MutexGuard<'_, Table> {
        let mut table = lock(&self.table);
        if self.shutdown_requested.is_set() && !table.is_closing {
            table.is_closing = true;
            for index in 0..table.slots.len() {
                table.update(index, Process::withdraw_offer);
                self.stop_run(&mut table, index, Stopper::Shutdown);
            }
            self.events.hint(Hint::Shutdown);
        }
        table
    }

    /// Async-signal-safe.
    pub fn wake_everyone(&self) {
        self.wake.ring();
        self.events.nudge();
        self.offers_bell.ring();
    }

    /// A stop that did not come from Core. Returns whether the process was running.
    pub fn stop_run(&self, table: &mut Table, index: usize, by: Stopper) -> bool {
        let was_running = table.update(index, Process::stop);
        if was_running {
            self.signal_run(table, index, by);
        }
        was_running
    }

    pub fn signal_run(&self, table: &Table, index: usize, by: Stopper) {
        if let Some(run) = table.slots[index].run() {
            run.signal_stop(by);
            if run.origin.is_hosted {
                self.events.hint(Hint::Stop(Arc::clone(&run.origin.name)));
            }
        }
    }

    pub fn finish(&self) {
        self.events.close();
        self.finished.set();
    }
}
