//! A worker's shutdown, as its host asks for it.

use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};

use super::Worker;
use super::job::Work;
use super::life::Life;
use super::trigger::ShutdownHandle;
use crate::error::{Kind, Result};
use crate::heartbeat::Deadlines;
use crate::sync::{self, lock};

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
        ShutdownHandle(self.shared.trigger.clone())
    }

    /// As [`ShutdownHandle::request`].
    pub fn request_shutdown(&self) {
        crate::sys::host::keeping_errno(|| self.shared.trigger.pull());
    }

    /// Waits until a shutdown has been requested. In a forked child it returns at once.
    pub fn wait(&self) {
        let _ = self.wait_timeout(None);
    }

    /// Waits until a shutdown has been requested, or gives `Timeout`.
    pub fn wait_timeout(&self, timeout: impl Into<Option<Duration>>) -> Result {
        drop(self.enter()?);
        if !self.shared.trigger.request().wait(sync::after(timeout.into())) {
            return Err(Kind::Timeout.into());
        }
        let _gate = self.enter()?;
        self.shared.heed_request();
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
        let (deadlines, is_first) = self.begin_ending(budget.into())?;
        let has_finished = self.shared.finished.wait(deadlines.with_grace());

        let gate = self.enter()?;
        let mut setup = lock(&self.setup);
        let attempt = setup.attempt.as_mut().filter(|_| has_finished);
        let threads = attempt.map(|attempt| (attempt.heartbeat.take(), attempt.voice.clone()));
        drop(setup);
        if is_first {
            self.shared.trigger.events.put(|events| events.close());
        }
        drop(gate);
        if let Some((heartbeat, voice)) = threads {
            heartbeat.map(JoinHandle::join);
            voice.flush(deadlines.with_grace());
        }
        let _gate = self.enter()?;
        self.shared.ledger().verdict()
    }

    /// Like [`shutdown`](Self::shutdown), but it returns at once, and may be called from anywhere.
    /// [`Event::Finished`](crate::Event::Finished) follows with the outcome.
    pub fn begin_shutdown(&self, budget: impl Into<Budget>) -> Result {
        let _gate = self.enter()?;
        self.shared.trigger.events.put(|events| events.ask_for_finish());
        self.begin_ending(budget.into()).map(drop)
    }

    /// Like [`shutdown`](Self::shutdown), while the async runtime runs on, as async jobs need it to.
    pub async fn shutdown_async(&self, budget: impl Into<Budget>) -> Result {
        self.begin_shutdown(budget)?;
        self.shared.finished.wait_async().await;
        let _gate = self.enter()?;
        self.shared.ledger().verdict()
    }

    /// Returns this caller's deadlines, and whether they are the ones that the heartbeat goes by.
    fn begin_ending(&self, budget: Budget) -> Result<(Deadlines, bool)> {
        let _gate = self.enter()?;
        let configured = || lock(&self.setup).attempt.as_ref().map(|it| it.config.shutdown_timeout);
        let deadlines = Deadlines::within(match budget {
            Budget::Configured => Some(configured().unwrap_or_default()),
            Budget::Of(duration) => Some(duration),
            Budget::Unlimited => None,
        });
        Ok((deadlines, self.shared.begin_ending(deadlines)))
    }

    /// Whether waiting here would keep the runs that are waited for from running.
    fn would_wait_for_itself(&self) -> bool {
        let has_tasks = || {
            let ledger = self.shared.ledger();
            ledger
                .table
                .slots()
                .iter()
                .any(|it| it.run.is_some() && matches!(it.work, Work::Task(_)))
        };
        let is_only_thread = |it: Handle| it.runtime_flavor() == RuntimeFlavor::CurrentThread;
        self.lease.id().is_in_callback()
            || (has_tasks() && Handle::try_current().is_ok_and(is_only_thread))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let Ok(gate) = self.enter() else {
            // Its descriptors are the parent's, and its locks may be held by threads that are gone.
            return std::mem::forget((self.setup.clone(), self.shared.clone(), self.lease.clone()));
        };
        let has_begun = matches!(self.shared.ledger().life, Life::Ending(..) | Life::Finished);
        let must_not_wait = self.would_wait_for_itself();
        drop(gate);
        if must_not_wait {
            // The heartbeat ends on its own.
            let _ = self.begin_ending(Budget::Configured);
        } else if !has_begun {
            let _ = self.shutdown(Budget::Configured);
        }
    }
}
