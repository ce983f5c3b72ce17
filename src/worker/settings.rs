//! What a worker is told before its start.

use std::sync::Arc;

use super::handle::Worker;
use super::shared::WorkerState;
use crate::config::{Config, Level};
use crate::error::{Kind, Result};
use crate::log::Logger;

impl Worker {
    /// Sets one setting, such as `core-url`, over its environment variable. The value is trimmed,
    /// and an empty one undoes an earlier call. `State` once the worker is started.
    pub fn set(&self, key: &str, value: &str) -> Result {
        self.configure(|state| state.overrides.set(key, value))?
    }

    /// Reads the `SYNAPSYS_` variables now, and not at the start. `Config` for a malformed one; a
    /// missing setting is no error yet.
    pub fn fix_environment(&self) -> Result {
        self.configure(|state| state.overrides.fix_environment())?
    }

    /// Replaces this worker's settings with those of `other`, a fixed environment included.
    pub fn copy_settings(&self, other: &Self) -> Result {
        let gate = other.enter()?;
        let overrides = other.shared.state().overrides.clone();
        drop(gate);
        self.configure(|state| state.overrides = overrides)
    }

    /// Checks the settings as a start would, without reading a file or starting anything.
    pub fn check_settings(&self) -> Result {
        let _gate = self.enter()?;
        let state = self.shared.state();
        if state.life.session().is_some() { Ok(()) } else { state.overrides.resolve().1 }
    }

    /// The settings in force, or that a start would use.
    pub fn config(&self) -> Result<Config> {
        let _gate = self.enter()?;
        Ok(self.shared.state().config())
    }

    /// Sends the library's messages to `logger`, in place of `log-target`. It is called for one
    /// message at a time, on a thread of its own, and may be slow.
    pub fn set_logger(&self, logger: impl Fn(Level, &str) + Send + Sync + 'static) -> Result {
        self.replace_logger(Some(Arc::new(logger)))
    }

    /// Undoes [`set_logger`](Self::set_logger).
    pub fn remove_logger(&self) -> Result {
        self.replace_logger(None)
    }

    /// The old logger is swapped into the argument, so that it is dropped after the locks.
    fn replace_logger(&self, mut logger: Option<Logger>) -> Result {
        self.configure(|state| std::mem::swap(&mut state.logger, &mut logger))
    }

    /// With `log-target=events`, keeps messages out of the events: they wait for
    /// [`next_message`](Self::next_message), so a slow reader of them delays no command.
    pub fn queue_messages(&self) -> Result {
        self.configure(|_| self.shared.events.put(|queue| queue.keep_messages_apart()))
    }

    /// Sets a hook that runs once the worker is dropped, its last run has ended, and its logger has
    /// had its last call. `None` removes it.
    pub fn on_release(&self, hook: Option<Box<dyn FnOnce() + Send>>) -> Result {
        let gate = self.enter()?;
        let replaced = self.lease.replace_hook(hook);
        drop(gate);
        drop(replaced);
        Ok(())
    }

    fn configure<T>(&self, change: impl FnOnce(&mut WorkerState) -> T) -> Result<T> {
        let _gate = self.enter()?;
        let mut state = self.shared.state();
        if state.life.check_new().is_err() {
            return Err(Kind::State
                .because("settings cannot change once the worker has been started or shut down"));
        }
        Ok(change(&mut state))
    }
}
