//! What a worker's handle, its heartbeat and its runs have in common, and the steps of a shutdown.

use std::sync::{Arc, Mutex, MutexGuard};

use super::events::Event;
use super::life::Life;
use super::table::Table;
use super::trigger::Trigger;
use crate::error::{Kind, Result};
use crate::heartbeat::Deadlines;
use crate::process::Process;
use crate::run::{Run, Stopper};
use crate::sync::{Signal, lock};
use crate::sys;

/// More runs than this are woken for a shutdown by a thread of its own.
const FEW_RUNS: usize = 32;

#[derive(Default)]
pub struct Ledger {
    pub life: Life,
    pub table: Table,
}

impl Ledger {
    pub fn verdict(&self) -> Result {
        if self.table.has_runs() {
            return Err(Kind::Timeout.because("some runs did not stop within the shutdown budget"));
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Shared {
    ledger: Mutex<Ledger>,
    pub trigger: Arc<Trigger>,
    /// Set when the life is `Finished`, for those who wait for that.
    pub finished: Signal,
}

impl Shared {
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    pub fn hint(&self, event: Event) {
        self.trigger.events.put(|events| events.hint(event));
    }

    /// Whether commands still count. A request ends them even before it is heeded.
    pub fn takes_commands(&self) -> bool {
        !self.trigger.request().is_set()
    }

    /// `Open` to `Closing`, if a shutdown has been requested. A signal handler can only set a flag,
    /// so the heartbeat does this when it wakes, and so does any call whose answer depends on it.
    pub fn heed_request(&self) {
        if self.takes_commands() {
            return;
        }
        let mut ledger = self.ledger();
        if !ledger.life.close() {
            return;
        }
        for index in 0..ledger.table.slots().len() {
            ledger.table.update(index, Process::withdraw_offer);
            self.stop_run(&mut ledger.table, index, Stopper::Shutdown);
        }
        self.hint(Event::Shutdown);
        let runs = ledger.table.runs().cloned().collect();
        drop(ledger);
        self.trigger.closed.set();
        deliver_stops(runs);
    }

    /// `Closing` to `Ending`. Returns whether these deadlines are the ones that count.
    pub fn begin_ending(&self, deadlines: Deadlines) -> bool {
        self.trigger.pull();
        self.heed_request();
        let mut is_first = false;
        self.advance(|life| is_first = life.begin_ending(deadlines));
        self.trigger.waker.wake();
        is_first
    }

    /// Makes a transition that may be the last, and if it is, tells everyone.
    pub fn advance(&self, transition: impl FnOnce(&mut Life)) {
        let mut ledger = self.ledger();
        let before = ledger.life;
        transition(&mut ledger.life);
        if ledger.life == Life::Finished && before != Life::Finished {
            self.trigger.events.put(|events| events.finish(ledger.verdict()));
            drop(ledger);
            self.finished.set();
        }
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
        let slot = &table.slots()[index];
        if let Some(run) = &slot.run {
            run.signal_stop(by);
            if run.is_hosted() {
                self.hint(Event::Stop(Arc::clone(&slot.name)));
            }
        }
    }
}

/// Thousands of threads take longer to wake, or to start, than a short budget lasts.
fn deliver_stops(runs: Arc<[Arc<Run>]>) {
    let are_many = runs.len() > FEW_RUNS;
    let deliver = move || runs.iter().for_each(|run| run.deliver_stop());
    if !are_many || sys::thread::spawn("synapsys-stop", deliver.clone()).is_err() {
        deliver();
    }
}
