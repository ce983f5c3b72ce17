//! The lock around the table, and the dispatcher's part in a worker's start and shutdown.

use std::sync::{Arc, MutexGuard, Weak};
use std::time::{Duration, Instant};

use super::effects::{Effects, Notice};
use super::start_beat::StartBeat;
use super::table::Table;
use super::transaction::{Serving, Transaction};
use super::waiters::Waiters;
use crate::config::StateDirChoice;
use crate::heartbeat::{HeartbeatContext, ScheduleInputs};
use crate::run::{RunContext, Stopper};
use crate::state_dir::SharedRecord;
use crate::sync::lease::ReleaseHook;
use crate::sync::{self, Latch, StateLock, Wakeup};
use crate::sys;

/// What the dispatcher shares with the worker above it.
pub struct WorkerSignals {
    /// It is set by a request for a shutdown, which ends commands even before it is applied.
    pub shutdown_requested: Arc<Latch>,
    /// Threads in `accept` sleep on this while there is no heartbeat. Nobody else would pass on a
    /// signal handler's request then, and a handler can wake only what it knows of.
    pub early_waiters: Arc<Wakeup>,
    /// Queues an event, without blocking.
    pub post: Box<dyn Fn(Notice) + Send + Sync>,
}

/// What a shutdown has done to the table. It follows the worker's life, and never leads it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ShutdownProgress {
    #[default]
    NotBegun,
    /// Every offer is withdrawn, and every run has been asked to stop.
    RunsStopping,
    /// The last beat is over.
    BeatsEnded,
}

#[derive(Default)]
pub(super) struct DispatchState {
    pub table: Table,
    pub waiters: Waiters,
    /// There is none until the worker's start has succeeded.
    pub serving: Option<Serving>,
    pub shutdown: ShutdownProgress,
}

impl DispatchState {
    pub fn record(&self) -> Option<&Arc<SharedRecord>> {
        self.serving.as_ref()?.record.as_ref()
    }
}

/// A worker's processes, and all that is done with them.
pub struct Dispatcher {
    state: StateLock<DispatchState>,
    pub(super) signals: WorkerSignals,
}

impl Dispatcher {
    pub fn new(signals: WorkerSignals) -> Arc<Self> {
        Arc::new(Self { state: StateLock::default(), signals })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, DispatchState> {
        self.state.lock()
    }

    /// Makes a change under the lock, and applies its effects once the lock is free.
    pub(super) fn change<T>(
        &self,
        change: impl FnOnce(&mut DispatchState, &mut Effects) -> T,
    ) -> T {
        let (mut state, mut effects) = (self.state.lock(), Effects::default());
        let had_news = state.table.has_news();
        let result = change(&mut state, &mut effects);
        let has_first_news = state.table.has_news() && !had_news;
        let context = state.serving.as_ref().map(|serving| Arc::clone(&serving.context));
        let record = state.record().cloned();

        let turn = self.state.unlock_to_publish(state);
        if let Some(context) = &context {
            for (level, message) in &effects.messages {
                context.log.write(*level, message);
            }
        }
        for notice in effects.notices.drain(..) {
            (self.signals.post)(notice);
        }
        drop(turn);

        if let Some(record) = record {
            record.wake_writer();
        }
        if let Some(context) = context
            && (effects.wakes_heartbeat || (has_first_news && context.config.prompt_reports))
        {
            context.waker.wake();
        }
        effects.wake_and_launch();
        result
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
        let DispatchState { table, waiters, serving, .. } = state;
        let takes_commands = self.takes_commands();
        Some(Transaction { table, waiters, serving: serving.as_mut()?, effects, takes_commands })
    }

    pub(super) fn takes_commands(&self) -> bool {
        !self.signals.shutdown_requested.is_set()
    }

    pub fn read_table<T>(&self, read: impl FnOnce(&Table) -> T) -> T {
        read(&self.state().table)
    }

    /// The worker's start has succeeded. From now on runs can begin.
    pub fn begin_serving(
        self: &Arc<Self>,
        context: Arc<HeartbeatContext>,
        record: Option<Arc<SharedRecord>>,
        run_context: Arc<RunContext>,
        lease: Weak<ReleaseHook>,
    ) {
        let serving = Serving {
            boot: record.as_ref().and_then(|_| sys::host::boot_id()),
            record,
            ownership: None,
            holds_starts: !matches!(context.config.state_dir_choice(), StateDirChoice::Named(_)),
            start_beat: StartBeat::default(),
            heard: None,
            has_told_of_unheard_start: false,
            context,
            run_context,
            owner: Arc::<Self>::downgrade(self),
            lease,
            has_warned_of_reset: false,
            has_warned_of_namesake: false,
        };
        self.state().serving = Some(serving);
        self.signals.early_waiters.wake();
    }

    /// Restores the previous record, if there is one. Call it when this worker has become the
    /// owner of `state-dir`, and has no runs.
    pub fn take_over(&self) {
        self.transact(|transaction| transaction.take_over());
    }

    pub fn step_down(&self) {
        self.transact(|transaction| transaction.step_down());
    }

    pub fn is_standing_by(&self) -> bool {
        self.state().serving.as_ref().is_some_and(Serving::is_standing_by)
    }

    /// Does what the disk's progress, or the time, has made due.
    pub fn run_timers(&self) {
        self.transact(|transaction| {
            let now = Instant::now();
            transaction.release_due_runs();
            if let Some(record) = &transaction.serving.record {
                transaction.table.show_changes(|unrecorded| unrecorded.check(record, now));
            }
            transaction.run_recovery_timers();
        });
    }

    /// All of the schedule's inputs but the shutdown's deadlines.
    pub fn schedule_inputs(&self) -> ScheduleInputs {
        let DispatchState { table, serving, .. } = &*self.state();
        let Some(serving) = serving else { return ScheduleInputs::default() };
        let first_unrecorded = table.unrecorded().map(|it| it.deadline).min();
        let mut next_timer = sync::earlier(first_unrecorded, serving.start_beat.next_timer());
        if let Some(ownership) = &serving.ownership {
            next_timer = sync::earlier(next_timer, ownership.previous.next_timer());
            next_timer = sync::earlier(next_timer, ownership.recorder.next_timer());
        }
        ScheduleInputs {
            has_news: table.has_news(),
            delays_final_beat: table.has_runs() || first_unrecorded.is_some(),
            is_standing_by: serving.is_standing_by(),
            start_beat_due: serving.start_beat.due(table.pending_starts()),
            next_timer,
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
            if state.shutdown != ShutdownProgress::NotBegun {
                return;
            }
            state.shutdown = ShutdownProgress::RunsStopping;
            if let Some(mut transaction) = self.transaction(state, effects) {
                transaction.stop_everything(Stopper::Shutdown);
            }
            effects.notices.push(Notice::Shutdown);
            effects.waiters.extend(state.waiters.take_all());
        });
    }

    pub fn stop_waiting_for_runs(&self) {
        self.transact(|transaction| transaction.stop_waiting_for_runs());
    }

    /// The last beat is over. Ownership of `state-dir` ends now, after a wait of `limit` at most
    /// for the disk, or else with the last run.
    pub fn end_serving(&self, limit: Duration) {
        let record = self.change(|state, effects| {
            state.shutdown = ShutdownProgress::BeatsEnded;
            self.transaction(state, effects)?.leave_unrestored();
            state.record().filter(|_| !state.table.has_runs()).cloned()
        });
        if let Some(record) = record {
            record.close(limit);
        }
    }
}
