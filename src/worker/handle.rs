//! The worker's handle, and the calls that suit any stage of its life.

use std::fmt;
use std::sync::Arc;

use super::job::Job;
use super::life::Life;
use super::shared::{Session, Shared};
use super::status::{self, Phase, Status};
use crate::config::Overrides;
use crate::error::Result;
use crate::heartbeat::HeartbeatContext;
use crate::sync::lease::Lease;
use crate::sys::fork::{self, Gate};
use crate::sys::host;

/// A connection to Core, and the processes that Core controls through it. Any thread may use it.
///
/// Dropping it carries out the [shutdown](Self::shutdown), or waits for one that has begun.
/// Starting or dropping it inside an async runtime is safe, but blocks that thread, so prefer
/// [`shutdown_async`](Self::shutdown_async). On a single-threaded runtime, a drop cannot wait for
/// async jobs: it begins the shutdown and returns.
#[must_use = "a worker shuts down when it is dropped"]
pub struct Worker {
    pub(super) shared: Arc<Shared>,
    pub(super) lease: Lease,
    /// Only `shutdown_in_background` turns this off.
    pub(super) waits_when_dropped: bool,
}

impl Worker {
    /// A worker with no process, thread or descriptor yet. Unless a setting says otherwise, it
    /// tells Core that its runtime is `framework`.
    pub fn new(framework: &str) -> Self {
        host::stay_loaded();
        fork::watch();
        let shared = Arc::new(Shared::new(Overrides::for_framework(framework)));
        Self { shared, lease: Lease::default(), waits_when_dropped: true }
    }

    /// Fails in a forked child that must leave the worker alone. Call it before every use of a
    /// lock, and hold its result for as long as that lock.
    pub(super) fn enter(&self) -> Result<Option<Gate>> {
        let shutdown = &self.shared.shutdown;
        shutdown.fork_owner.enter(|| shutdown.leave_parent())
    }

    /// Adds a process, before or after the start. `State` once a shutdown has been requested.
    pub fn register(&self, job: Job) -> Result {
        // This is declared before the gate, so that the host's closures are dropped after it.
        let work = job.work?;
        let _gate = self.enter()?;
        self.shared.dispatcher.register(job.name.trim(), job.kind, &work, job.tag)
    }

    /// Removes a process. It takes no more starts, a run of it goes on and can be stopped, and it
    /// leaves the beats once Core has heard its last state. If its name is registered again before
    /// that, it keeps its state and any run, and takes the new job.
    pub fn remove(&self, name: &str) -> Result {
        let gate = self.enter()?;
        let work = self.shared.dispatcher.remove(name)?;
        drop(gate);
        drop(work);
        Ok(())
    }

    /// Keeps a process from resuming, if it waits to or if a shutdown has stopped its run. Returns
    /// whether it would have resumed. A run that is under way is left alone.
    pub fn cancel_resume(&self, name: &str) -> Result<bool> {
        let _gate = self.enter()?;
        Ok(self.shared.dispatcher.cancel_resume(name.trim()))
    }

    /// Says whether the program can tell what state a process is in. While it cannot, the process
    /// is left out of beats and takes no commands.
    pub fn set_state_known(&self, name: &str, is_known: bool) -> Result {
        let _gate = self.enter()?;
        self.shared.dispatcher.set_state_known(name, is_known)
    }

    /// A snapshot of its settings, its connection, its counters and its processes.
    pub fn status(&self) -> Result<Status> {
        let _gate = self.enter()?;
        let state = self.shared.state();
        let (life, config) = (state.life.clone(), state.config());
        drop(state);
        let (phase, heartbeat) = (self.phase(&life), heartbeat_of(&life));
        Ok(self.shared.dispatcher.read_table(|table| Status::new(phase, config, heartbeat, table)))
    }

    /// The status's [`connected`](Status::connected), for a health check.
    pub fn is_connected(&self) -> bool {
        let Ok(_gate) = self.enter() else { return false };
        let life = self.shared.state().life.clone();
        status::is_connected(self.phase(&life), heartbeat_of(&life))
    }

    fn phase(&self, life: &Life<Arc<Session>>) -> Phase {
        if matches!(life, Life::Finished(_)) {
            Phase::Stopped
        } else if self.shared.shutdown.requested.is_set() {
            Phase::Stopping
        } else {
            match life.session() {
                None => Phase::New,
                Some(session) if session.is_standing_by() => Phase::Standby,
                Some(_) => Phase::Started,
            }
        }
    }
}

fn heartbeat_of(life: &Life<Arc<Session>>) -> Option<&HeartbeatContext> {
    life.session()?.heartbeat.as_deref()
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").finish_non_exhaustive()
    }
}
