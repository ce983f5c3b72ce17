//! The calls that shut a worker down.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};

use super::handle::Worker;
use super::request::ShutdownHandle;
use crate::dispatch::Table;
use crate::error::{Kind, Result};
use crate::heartbeat::Deadlines;
use crate::sync;
use crate::sys::host;

/// How long a shutdown may take. Its last quarter, 1 s at most, is kept for the final beat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    /// The `shutdown-timeout` setting.
    Configured,
    /// This long.
    Of(Duration),
    /// No limit.
    Unlimited,
}

impl From<Duration> for Budget {
    fn from(duration: Duration) -> Self {
        Self::Of(duration)
    }
}

impl Worker {
    /// A way to request the shutdown, or to await that request, from anywhere.
    pub fn shutdown_handle(&self) -> ShutdownHandle {
        ShutdownHandle(Arc::clone(&self.shared.shutdown))
    }

    /// As [`ShutdownHandle::request`].
    pub fn request_shutdown(&self) {
        self.shared.shutdown.request();
    }

    /// For a crash handler or a panic hook: tells Core that every live run has failed, and sends each
    /// one's pending output and then `reason`. Afterwards the worker sends nothing more, and the
    /// program should end. It is async-signal-safe, and returns by its timeout whatever locks are held.
    ///
    /// `Timeout`, `Unreachable`, or `Closed` if the worker is not beating.
    pub fn report_crash(
        &self,
        reason: impl AsRef<[u8]>,
        timeout: impl Into<Option<Duration>>,
    ) -> std::result::Result<(), Kind> {
        let (shutdown, crash) = (&self.shared.shutdown, &self.shared.crash);
        if shutdown.fork_owner.is_inherited() {
            return Err(Kind::Forked);
        }
        host::keeping_errno(|| {
            crash.request_and_wait(reason.as_ref(), timeout.into(), &shutdown.heartbeat)
        })
    }

    /// Waits until a shutdown has been requested. In a forked child it returns at once.
    pub fn wait(&self) {
        let _ = self.wait_timeout(None);
    }

    /// Waits until a shutdown has been requested, or gives `Timeout`.
    pub fn wait_timeout(&self, timeout: impl Into<Option<Duration>>) -> Result {
        drop(self.enter()?);
        if !self.shared.shutdown.requested.wait(sync::after(timeout.into())) {
            return Err(Kind::Timeout.into());
        }
        let _gate = self.enter()?;
        self.shared.apply_shutdown_request();
        Ok(())
    }

    /// Requests a shutdown, waits for the runs, and tells Core their last states, all within the
    /// budget. A second call only waits for the first.
    ///
    /// Runs that outlive it are named in a warning, never killed, and give `Timeout`. From one of
    /// this worker's own threads it gives `State`.
    pub fn shutdown(&self, budget: impl Into<Budget>) -> Result {
        drop(self.enter()?);
        if self.lease.id().is_in_callback() {
            return Err(Kind::State.because("a worker cannot wait for its own callback"));
        }
        let deadlines = self.start_budget(budget.into())?;
        self.wait_for_finish(deadlines)
    }

    /// Like [`shutdown`](Self::shutdown), but it returns at once, and may be called from anywhere.
    /// [`Event::Finished`](crate::Event::Finished) follows with the outcome.
    pub fn begin_shutdown(&self, budget: impl Into<Budget>) -> Result {
        self.start_budget(budget.into()).map(drop)
    }

    /// Like [`shutdown`](Self::shutdown), while the async runtime runs on, as async jobs need it to.
    pub async fn shutdown_async(&self, budget: impl Into<Budget>) -> Result {
        self.begin_shutdown(budget)?;
        self.shared.finished.wait_async().await;
        let _gate = self.enter()?;
        self.shared.shutdown_outcome()
    }

    /// Drops the worker without waiting. Its shutdown goes on for as long as the program does.
    pub fn shutdown_in_background(mut self) {
        self.waits_when_dropped = false;
    }

    /// Requests the shutdown and applies that. Returns this caller's deadlines, which are also the
    /// heartbeat's if this is the first call.
    fn start_budget(&self, budget: Budget) -> Result<Deadlines> {
        let _gate = self.enter()?;
        let configured = self.shared.session().map(|session| session.config.shutdown_timeout);
        let deadlines = Deadlines::within(match budget {
            Budget::Configured => Some(configured.unwrap_or_default()),
            Budget::Of(duration) => Some(duration),
            Budget::Unlimited => None,
        });
        self.shared.shutdown.request();
        self.shared.apply_shutdown_request();
        self.shared.transition(|life| life.begin_shutdown(deadlines), None);
        Ok(deadlines)
    }

    fn wait_for_finish(&self, deadlines: Deadlines) -> Result {
        let has_finished = self.shared.finished.wait(deadlines.with_grace());
        let gate = self.enter()?;
        let thread = if has_finished { self.shared.state().heartbeat_thread.take() } else { None };
        let outcome = self.shared.shutdown_outcome();
        drop(gate);
        // The thread has only to return, and a host that checks for leaks must not find it.
        if let Some(thread) = thread {
            let _ = thread.join();
        }
        outcome
    }

    /// Whether waiting here would keep the runs that are waited for from running.
    fn would_wait_for_itself(&self) -> bool {
        let has_one_thread =
            |runtime: Handle| runtime.runtime_flavor() == RuntimeFlavor::CurrentThread;
        let blocks_tasks = self.shared.dispatcher.read_table(Table::has_running_tasks)
            && Handle::try_current().is_ok_and(has_one_thread);
        blocks_tasks || self.lease.id().is_in_callback()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let Ok(gate) = self.enter() else {
            // Its descriptors are the parent's, and its locks may be held by threads that are gone.
            return std::mem::forget((Arc::clone(&self.shared), Arc::clone(&self.lease)));
        };
        let own_deadlines = self.start_budget(Budget::Configured).ok();
        let deadlines = self.shared.state().life.deadlines().or(own_deadlines);
        let may_wait = self.waits_when_dropped && !self.would_wait_for_itself();
        // The heartbeat thread may outlive this call, and must not be the one to drop the host's
        // closures. They are dropped when this function ends.
        let _work = self.shared.dispatcher.take_all_work();
        let _logger = self.shared.state().logger.take();
        drop(gate);
        if let Some(deadlines) = deadlines.filter(|_| may_wait) {
            let _ = self.wait_for_finish(deadlines);
        }
    }
}
