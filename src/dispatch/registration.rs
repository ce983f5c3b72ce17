//! What the host does with the table: it registers and removes processes, and takes hosted starts.

use std::sync::Arc;

use super::dispatcher::{DispatchState, Dispatcher, ShutdownProgress};
use super::table::{SlotId, Table};
use super::waiters::WaiterKey;
use super::work::Work;
use crate::error::{Error, Kind, Result};
use crate::process::ProcessType;
use crate::run::Run;
use crate::sync::{Deadline, Wakeup};

/// What a try for a hosted start gives.
pub enum Reservation {
    Made(Arc<Run>),
    /// Nothing is on offer. Sleep on this, with no lock held, and try again.
    NotYet(Waiter),
}

/// A thread's place among those that wait for a start.
pub struct Waiter {
    wakeup: Arc<Wakeup>,
    count: u32,
    key: Option<WaiterKey>,
}

impl Waiter {
    pub fn sleep(&self, deadline: Deadline) {
        self.wakeup.wait(self.count, deadline);
    }
}

impl Dispatcher {
    /// It clones `work`, so that the caller drops the host's closures if it fails.
    pub fn register(&self, name: &str, kind: ProcessType, work: &Work, tag: usize) -> Result {
        self.change(|state, effects| {
            state.table.check_name(name)?;
            if !self.takes_commands() {
                let why = format!("cannot register \"{name}\": the worker is shutting down");
                return Err(Kind::State.because(why));
            }
            let id = state.table.register(name, kind, work.clone(), tag);
            if let Some(mut transaction) = self.transaction(state, effects) {
                transaction.restore(id);
            }
            Ok(())
        })
    }

    /// Returns the process's work, for the caller to drop when it holds no lock.
    pub fn remove(&self, name: &str) -> Result<Option<Work>> {
        let work = self.change(|state, effects| {
            let id = state.table.find(name).ok_or_else(|| unknown(name))?;
            effects.waiters.extend(state.waiters.take_all_for(&state.table.slot(id).name));
            let is_unreconciled = state.table.slot(id).restored.is_some();
            if let Some(mut transaction) = self.transaction(state, effects) {
                transaction.withdraw_offer(id);
            }
            let work = state.table.remove(id, state.shutdown != ShutdownProgress::BeatsEnded);
            if is_unreconciled
                && state.table.find(name).is_none()
                && let Some(mut transaction) = self.transaction(state, effects)
            {
                transaction.undo_restore(name.trim());
            }
            Ok(work)
        });
        self.signals.early_waiters.wake();
        work
    }

    /// For a worker that is dropped. The heartbeat may hold the table for longer than the host
    /// does, and must not be the one to drop its closures.
    pub fn take_all_work(&self) -> Vec<Work> {
        self.state().table.take_all_work()
    }

    pub fn cancel_resume(&self, name: &str) -> bool {
        self.transact(|transaction| transaction.cancel_resume_for_host(name)) == Some(true)
    }

    pub fn set_state_known(&self, name: &str, is_known: bool) -> Result {
        self.change(|state, effects| {
            let id = state.table.find(name).ok_or_else(|| unknown(name))?;
            if !is_known && let Some(mut transaction) = self.transaction(state, effects) {
                transaction.withdraw_offer(id);
            }
            state.table.set_state_known(id, is_known);
            Ok(())
        })
    }

    /// Reserves a start of the hosted process `name`, or the oldest of any. `last` is what the
    /// caller has just slept on. Unless it `may_wait`, having none on offer is a `Timeout`.
    pub fn try_to_reserve(
        &self,
        name: Option<&str>,
        last: Option<Waiter>,
        may_wait: bool,
    ) -> Result<Reservation> {
        // This is taken before the request is looked at, so that no request is slept through.
        let early_count = self.signals.early_waiters.count();
        self.apply_shutdown_request();
        self.change(|state, effects| {
            if let Some(key) = last.and_then(|waiter| waiter.key) {
                state.waiters.remove(&key);
            }
            let wanted = name.map(|name| find_hosted(&state.table, name)).transpose()?;
            if !self.takes_commands() {
                return Err(Kind::Closed.into());
            }
            let offered = match wanted {
                Some(id) => state.table.slot(id).waits_for_host().then_some(id),
                None => state.table.waiting_offers().next().map(|(_, id)| id),
            };
            if let Some(id) = offered
                && let Some(mut transaction) = self.transaction(state, effects)
                && let Some(run) = transaction.reserve(id)
            {
                return Ok(Reservation::Made(run));
            }
            if !may_wait {
                return Err(Kind::Timeout.into());
            }
            Ok(Reservation::NotYet(self.add_waiter(state, wanted, early_count)))
        })
    }

    /// The caller has reserved a start, and will confirm it and wait for Core inside `accept`.
    pub fn expect_blocking_accept(&self) {
        let DispatchState { table, serving, .. } = &mut *self.state();
        if let Some(serving) = serving {
            serving.start_beat.expect_blocking_accept(table.pending_starts());
        }
    }

    fn add_waiter(
        &self,
        state: &mut DispatchState,
        wanted: Option<SlotId>,
        early_count: u32,
    ) -> Waiter {
        if state.serving.is_none() {
            let wakeup = Arc::clone(&self.signals.early_waiters);
            return Waiter { wakeup, count: early_count, key: None };
        }
        let name = wanted.map(|id| Arc::clone(&state.table.slot(id).name));
        let (key, wakeup) = state.waiters.add(name);
        Waiter { count: wakeup.count(), wakeup, key: Some(key) }
    }
}

fn find_hosted(table: &Table, name: &str) -> Result<SlotId> {
    let id = table.find(name).ok_or_else(|| unknown(name))?;
    match table.slot(id).work {
        Some(Work::Hosted) => Ok(id),
        Some(_) => Err(Kind::Argument.because("that process has a body, so it is not hosted")),
        None => {
            Err(Kind::Argument.because(format!("process \"{}\" has been removed", name.trim())))
        }
    }
}

fn unknown(name: &str) -> Error {
    Kind::Argument.because(format!("no process is named \"{name:.255}\""))
}
