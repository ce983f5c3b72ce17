//! The lock around the table, and the dispatcher's part in a worker's start and shutdown.

use std::sync::{Arc, MutexGuard, Weak};
use std::time::Duration;

use super::effects::{Effects, Notice};
use super::table::Table;
use super::transaction::{Service, Transaction};
use super::waiters::Waiters;
use crate::heartbeat::{HeartbeatContext, ScheduleInputs};
use crate::recovery::Recorder;
use crate::run::RunContext;
use crate::state_dir::SharedRecord;
use crate::sync::lease::ReleaseHook;
use crate::sync::{Latch, StateLock, Wakeup};

/// What the dispatcher shares with the worker above it.
pub struct Links {
    /// It is set by a request for a shutdown, which ends commands even before it is applied.
    pub shutdown_requested: Arc<Latch>,
    /// Threads in `accept` sleep on this while there is no heartbeat. Nobody else would pass on a
    /// signal handler's request then, and a handler can wake only what it knows of.
    pub early_waiters: Arc<Wakeup>,
    /// Queues an event, without blocking.
    pub post: Box<dyn Fn(Notice) + Send + Sync>,
}

/// How far the shutdown has got with the table.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Intake {
    #[default]
    Open,
    /// Every offer is withdrawn, and every run has been asked to stop.
    Closed,
    /// The last beat is over.
    Finished,
}

#[derive(Default)]
pub(super) struct DispatchState {
    pub table: Table,
    pub waiters: Waiters,
    /// There is none until the worker's start has succeeded.
    pub service: Option<Service>,
    pub intake: Intake,
}

impl DispatchState {
    pub fn record(&self) -> Option<&Arc<SharedRecord>> {
        Some(self.service.as_ref()?.recorder.as_ref()?.record())
    }
}

/// A worker's processes, and all that is done with them.
pub struct Dispatcher {
    state: StateLock<DispatchState>,
    pub(super) links: Links,
}

impl Dispatcher {
    pub fn new(links: Links) -> Arc<Self> {
        Arc::new(Self { state: StateLock::default(), links })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, DispatchState> {
        self.state.lock()
    }

    /// Makes a change under the lock, and applies its effects once the lock is free.
    pub(super) fn change<T>(
        &self,
        change: impl FnOnce(&mut DispatchState, &mut Effects) -> T,
    ) -> T {
        let under_lock = |state: &mut DispatchState| {
            let (mut effects, had_news) = (Effects::default(), state.table.has_news());
            let result = change(state, &mut effects);
            let context = state.service.as_ref().map(|service| Arc::clone(&service.context));
            let reports_promptly = context.as_ref().is_some_and(|it| it.config.prompt_reports);
            if reports_promptly && !had_news && state.table.has_news() {
                effects.wakes_heartbeat = true;
            }
            (result, effects, context, state.record().cloned())
        };
        let (result, effects, context, record) =
            self.state.change(under_lock, |(_, effects, context, _)| {
                self.publish(effects, context.as_deref());
            });
        if let Some(record) = record {
            record.wake_writer();
        }
        if let Some(context) = context.filter(|_| effects.wakes_heartbeat) {
            context.waker.wake();
        }
        effects.wake_and_launch();
        result
    }

    fn publish(&self, effects: &mut Effects, context: Option<&HeartbeatContext>) {
        if let Some(context) = context {
            for (level, message) in effects.messages.drain(..) {
                context.log.write(level, &message);
            }
        }
        for notice in effects.notices.drain(..) {
            (self.links.post)(notice);
        }
    }

    /// Like `change`, for a step that needs a started worker. Without one it gives `None`.
    pub(super) fn transact<T>(&self, step: impl FnOnce(&mut Transaction) -> T) -> Option<T> {
        self.change(|state, effects| self.transaction(state, effects).as_mut().map(step))
    }

    pub(super) fn transaction<'a>(
        &self,
        state: &'a mut DispatchState,
        effects: &'a mut Effects,
    ) -> Option<Transaction<'a>> {
        let DispatchState { table, waiters, service, .. } = state;
        let takes_commands = self.takes_commands();
        Some(Transaction { table, waiters, service: service.as_mut()?, effects, takes_commands })
    }

    pub(super) fn takes_commands(&self) -> bool {
        !self.links.shutdown_requested.is_set()
    }

    pub fn read_table<T>(&self, read: impl FnOnce(&Table) -> T) -> T {
        read(&self.state().table)
    }

    /// The worker's start has succeeded. From now on runs can begin.
    pub fn begin_service(
        self: &Arc<Self>,
        context: Arc<HeartbeatContext>,
        record: Option<Arc<SharedRecord>>,
        run_context: Arc<RunContext>,
        lease: Weak<ReleaseHook>,
    ) {
        let service = Service {
            recorder: record.map(|record| Recorder::new(record, context.config.resume)),
            context,
            run_context,
            owner: Arc::<Self>::downgrade(self),
            lease,
            has_warned_of_reset: false,
            has_warned_of_twin: false,
        };
        self.state().service = Some(service);
        self.links.early_waiters.wake();
    }

    /// Restores the previous record, if there is one. Call it once, when this worker has become
    /// the owner of `state-dir`.
    pub fn take_over(&self) {
        self.transact(|transaction| transaction.take_over());
    }

    pub fn run_timers(&self) {
        self.transact(|transaction| transaction.run_recovery_timers());
    }

    /// All of the schedule's inputs but the shutdown's deadlines.
    pub fn schedule_inputs(&self) -> ScheduleInputs {
        let state = self.state();
        let service = state.service.as_ref();
        ScheduleInputs {
            has_news: state.table.has_news(),
            has_runs: state.table.has_runs(),
            is_standing_by: service.is_some_and(Service::is_standing_by),
            next_timer: service.and_then(|service| service.recorder.as_ref()?.next_timer()),
            deadlines: None,
        }
    }

    /// If a shutdown has been requested, withdraws the offers and asks the runs to stop, once. A
    /// signal handler can only set a flag, so this is done by the heartbeat when it wakes, and by
    /// any call whose answer depends on it.
    pub fn apply_shutdown_request(&self) {
        if self.takes_commands() {
            return;
        }
        self.change(|state, effects| {
            if state.intake != Intake::Open {
                return;
            }
            state.intake = Intake::Closed;
            if let Some(mut transaction) = self.transaction(state, effects) {
                transaction.stop_for_shutdown();
            }
            effects.notices.push(Notice::Shutdown);
            effects.waiters.extend(state.waiters.take_all());
        });
    }

    pub fn warn_of_live_runs(&self) {
        self.transact(|transaction| transaction.warn_of_live_runs());
    }

    /// The last beat is over. Ownership of `state-dir` ends now, after a wait of `limit` at most
    /// for the disk, or else with the last run.
    pub fn finish(&self, limit: Duration) {
        let record = self.change(|state, _| {
            state.intake = Intake::Finished;
            let recorder = state.service.as_ref()?.recorder.as_ref()?;
            recorder.forget_unrestored();
            (!state.table.has_runs()).then(|| Arc::clone(recorder.record()))
        });
        if let Some(record) = record {
            record.close(limit);
        }
    }
}
