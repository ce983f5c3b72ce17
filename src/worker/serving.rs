//! What an event loop does with a worker: hosted starts, events and messages.

use std::fmt::Display;
use std::time::Duration;

use super::events::{Event, EventQueue};
use super::handle::Worker;
use crate::config::Level;
use crate::dispatch::Reservation;
use crate::error::{Error, Kind, Result};
use crate::log::PREFIX;
use crate::run::HostedRun;
use crate::sync::{self, Deadline};
use crate::sys::Pollable;

impl Worker {
    /// Waits for a start of the hosted process `name`, or of any, and takes it. Only now is the
    /// process `running` and the command acknowledged. For what is left of the timeout it then
    /// waits as [`Run::wait_to_begin`](crate::Run::wait_to_begin) does, and gives the run either way.
    ///
    /// `Timeout`, `Closed` once a shutdown has been requested, or `Argument` once `name` is removed.
    pub fn accept(
        &self,
        name: Option<&str>,
        timeout: impl Into<Option<Duration>>,
    ) -> Result<HostedRun> {
        let deadline = sync::after(timeout.into());
        loop {
            let run = self.reserve_by(name, deadline)?;
            if run.confirm().is_ok() {
                run.wait_for_release(deadline);
                return Ok(run);
            }
        }
    }

    /// The first half of [`accept`](Self::accept), for a host that may yet find that it cannot
    /// run the job. [`Run::confirm`](crate::Run::confirm) is the second. If the run fails or is
    /// dropped before that, the process is `failed`, and Core sends the start again.
    pub fn reserve(
        &self,
        name: Option<&str>,
        timeout: impl Into<Option<Duration>>,
    ) -> Result<HostedRun> {
        self.reserve_by(name, sync::after(timeout.into()))
    }

    fn reserve_by(&self, name: Option<&str>, deadline: Deadline) -> Result<HostedRun> {
        let mut last_waiter = None;
        loop {
            let gate = self.enter()?;
            let may_wait = !sync::has_passed(deadline);
            match self.shared.dispatcher.try_to_reserve(name, last_waiter, may_wait)? {
                Reservation::Made(run) => return Ok(run.into()),
                Reservation::NotYet(waiter) => {
                    drop(gate);
                    waiter.sleep(deadline);
                    last_waiter = Some(waiter);
                }
            }
        }
    }

    /// Waits for the next event. `Timeout`, or `Closed` once the shutdown is done and none is left.
    pub fn next_event(&self, timeout: impl Into<Option<Duration>>) -> Result<Event> {
        let events = &self.shared.events;
        let attempt = || match self.enter() {
            Ok(_gate) => {
                self.shared.apply_shutdown_request();
                events.take(EventQueue::pop)
            }
            Err(error) => Some(Err(error)),
        };
        events.wait_for(sync::after(timeout.into()), attempt).unwrap_or(Err(Kind::Timeout.into()))
    }

    /// Ready while an event waits. It lasts as long as the worker.
    pub fn event_pollable(&self) -> Result<Pollable> {
        let _gate = self.enter()?;
        let pollable = self.shared.events.pollable();
        pollable.map_err(|error| Error::system("open a descriptor", error))
    }

    /// Takes the oldest message that waits; see [`queue_messages`](Self::queue_messages). Beyond
    /// 10,000 the oldest are dropped, and one message says how many.
    pub fn next_message(&self) -> Result<Option<(Level, String)>> {
        let _gate = self.enter()?;
        Ok(self.shared.events.take(EventQueue::pop_message))
    }

    /// Logs a message as the library does: by `log-level`, without the token, on one line, and
    /// without blocking. `State` before the start.
    pub fn log(&self, level: Level, message: impl Display) -> Result {
        let message = message.to_string();
        let _gate = self.enter()?;
        let log = &self.shared.session().ok_or(Kind::State)?.log.log;
        log.write(level.min(Level::Error), &log.quote(message.trim_start_matches(PREFIX), 1000));
        Ok(())
    }
}
