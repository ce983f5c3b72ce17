//! What a worker's handle and its heartbeat thread have in common, and the lock on its life.

use std::sync::{Arc, MutexGuard};
use std::thread::JoinHandle;

use once_cell::race::OnceBox;

use super::events::{Event, EventQueue};
use super::life::{Life, LifeEffect};
use super::log_handle::LogHandle;
use super::request::ShutdownRequest;
use crate::config::{Config, Overrides};
use crate::dispatch::{Dispatcher, Notice, Table, WorkerSignals};
use crate::error::{Kind, Result};
use crate::heartbeat::{CrashRequest, HeartbeatContext};
use crate::log::Logger;
use crate::state_dir::SharedRecord;
use crate::sync::{AsyncLatch, PollableQueue, StateLock};

/// What one call of `start` makes.
pub struct Session {
    /// The settings in force.
    pub config: Config,
    pub log: LogHandle,
    /// There is none if the worker is off.
    pub heartbeat: Option<Arc<HeartbeatContext>>,
    /// It is set once `state-dir` has been opened.
    pub record: OnceBox<Arc<SharedRecord>>,
}

impl Session {
    /// Whether another worker owns `state-dir`.
    pub fn is_standing_by(&self) -> bool {
        self.record.get().is_some_and(|record| !record.is_owner())
    }
}

#[derive(Default)]
pub struct WorkerState {
    pub life: Life<Arc<Session>>,
    /// What the host has set. It changes only while the life is `New`, as does the logger.
    pub overrides: Overrides,
    pub logger: Option<Logger>,
    /// `shutdown` joins it.
    pub heartbeat_thread: Option<JoinHandle<()>>,
}

impl WorkerState {
    /// The settings in force, or that a start would use.
    pub fn config(&self) -> Config {
        match self.life.session() {
            Some(session) => session.config.clone(),
            None => self.overrides.resolve().0,
        }
    }
}

pub struct Shared {
    state: StateLock<WorkerState>,
    pub dispatcher: Arc<Dispatcher>,
    pub events: Arc<PollableQueue<EventQueue>>,
    pub shutdown: Arc<ShutdownRequest>,
    pub crash: Arc<CrashRequest>,
    /// It is set once the life is `Finished`.
    pub finished: Arc<AsyncLatch>,
}

impl Shared {
    pub fn new(overrides: Overrides) -> Self {
        let shutdown = Arc::<ShutdownRequest>::default();
        let events = Arc::clone(&shutdown.events);
        let post = move |notice| {
            let event = match notice {
                Notice::Start(name) => Event::Start(name),
                Notice::Begin(name) => Event::Begin(name),
                Notice::Stop(name) => Event::Stop(name),
                Notice::Shutdown => Event::Shutdown,
            };
            events.put(|queue| queue.push(event));
        };
        let dispatcher = Dispatcher::new(WorkerSignals {
            shutdown_requested: Arc::clone(&shutdown.requested),
            early_waiters: Arc::clone(&shutdown.early_waiters),
            post: Box::new(post),
        });
        let state = StateLock::<WorkerState>::default();
        state.lock().overrides = overrides;
        let events = Arc::clone(&shutdown.events);
        Self {
            state,
            dispatcher,
            events,
            shutdown,
            crash: Arc::default(),
            finished: Arc::default(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, WorkerState> {
        self.state.lock()
    }

    pub fn session(&self) -> Option<Arc<Session>> {
        self.state().life.session().cloned()
    }

    /// Moves the life on, and applies the effect once the lock is free. `event` goes to the host
    /// first, and before anything that a later transition causes.
    pub fn transition(
        &self,
        transition: impl FnOnce(&mut Life<Arc<Session>>) -> LifeEffect,
        event: Option<Event>,
    ) {
        let outcome = self.shutdown_outcome();
        let mut state = self.state.lock();
        let effect = transition(&mut state.life);
        let turn = self.state.unlock_to_publish(state);
        if let Some(event) = event {
            self.events.put(|queue| queue.push(event));
        }
        if effect == LifeEffect::AnnounceFinish {
            self.events.put(|queue| queue.push(Event::Finished(outcome)));
        }
        drop(turn);
        match effect {
            LifeEffect::None => {}
            LifeEffect::WakeHeartbeat => self.shutdown.heartbeat.wake(),
            LifeEffect::AnnounceFinish => self.finished.set(),
        }
    }

    /// Carries out a request for a shutdown, if there is one. It may be called any number of times.
    pub fn apply_shutdown_request(&self) {
        if self.shutdown.requested.is_set() {
            self.dispatcher.apply_shutdown_request();
            self.shutdown.for_tasks.set();
        }
    }

    /// What a shutdown that ended now would return.
    pub fn shutdown_outcome(&self) -> Result {
        if self.dispatcher.read_table(Table::has_runs) {
            return Err(Kind::Timeout.because("some runs did not stop within the shutdown budget"));
        }
        Ok(())
    }
}
