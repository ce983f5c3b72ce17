//! What an event loop does with a worker: hosted starts, events and messages.

use std::fmt::Display;
use std::time::Duration;

use super::events::{Event, Events};
use super::job::Work;
use super::{Worker, unknown};
use crate::config::Level;
use crate::error::{Error, Kind, Result};
use crate::log::PREFIX;
use crate::run::HostedRun;
use crate::sync::{self, Deadline, lock};
use crate::sys::Pollable;

impl Worker {
    /// Waits for a start of the hosted process `name`, or of any, and takes it. Only now is the
    /// process `running` and the command acknowledged.
    ///
    /// `Timeout`, or `Closed` once a shutdown has been requested.
    pub fn accept(
        &self,
        name: Option<&str>,
        timeout: impl Into<Option<Duration>>,
    ) -> Result<HostedRun> {
        let deadline = sync::after(timeout.into());
        loop {
            let run = self.reserve_by(name, deadline)?;
            if run.confirm().is_ok() {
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
        let attempt = || self.try_reserve(name).transpose();
        self.shared.trigger.offers.wait_for(deadline, attempt).unwrap_or(Err(Kind::Timeout.into()))
    }

    fn try_reserve(&self, name: Option<&str>) -> Result<Option<HostedRun>> {
        let _gate = self.enter()?;
        self.shared.heed_request();
        let session = lock(&self.setup).attempt.as_ref().and_then(|it| it.session.clone());
        let table = &mut self.shared.ledger().table;
        let index = match name
            .map(|name| table.find(name).ok_or_else(|| unknown(name)))
            .transpose()?
        {
            Some(index) if !matches!(table.slots()[index].work, Work::Hosted) => {
                return Err(Kind::Argument.because("that process has a body, so it is not hosted"));
            }
            Some(index) => Some(index).filter(|&index| table.is_waiting(index)),
            None => table.offers().next().map(|(_, index)| index),
        };
        if !self.shared.takes_commands() {
            return Err(Kind::Closed.into());
        }
        let run = session.zip(index).and_then(|(session, index)| session.reserve(table, index));
        Ok(run.map(HostedRun::from))
    }

    /// Waits for the next event. `Timeout`, or `Closed` once the shutdown is done and none is left.
    pub fn next_event(&self, timeout: impl Into<Option<Duration>>) -> Result<Event> {
        let events = &self.shared.trigger.events;
        let attempt = || match self.enter() {
            Ok(_gate) => {
                self.shared.heed_request();
                events.take(Events::next)
            }
            Err(error) => Some(Err(error)),
        };
        events.wait_for(sync::after(timeout.into()), attempt).unwrap_or(Err(Kind::Timeout.into()))
    }

    /// Ready while an event waits. It lasts as long as the worker.
    pub fn event_pollable(&self) -> Result<Pollable> {
        let _gate = self.enter()?;
        let pollable = self.shared.trigger.events.pollable();
        pollable.map_err(|error| Error::system("open a descriptor", error))
    }

    /// Takes the oldest message that waits; see [`queue_messages`](Self::queue_messages). Beyond
    /// 10,000 the oldest are dropped, and one message says how many.
    pub fn next_message(&self) -> Result<Option<(Level, String)>> {
        let _gate = self.enter()?;
        Ok(self.shared.trigger.events.take(Events::next_message))
    }

    /// Says something as the library does: by `log-level`, without the token, on one line, and
    /// without blocking. `State` before the start.
    pub fn log(&self, level: Level, message: impl Display) -> Result {
        let message = message.to_string();
        let _gate = self.enter()?;
        let setup = lock(&self.setup);
        let life = self.shared.ledger().life;
        let log = &setup.started(life).ok_or(Kind::State)?.voice.log;
        log.say(level.min(Level::Error), &log.quote(message.trim_start_matches(PREFIX), 1000));
        Ok(())
    }
}
