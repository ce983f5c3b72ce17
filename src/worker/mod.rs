//! A worker's life, as its host drives it.

mod lineage;
mod session;
mod shared;
mod status;
mod table;

use std::os::fd::RawFd;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::callback::{Hook, Lease};
use crate::config::{Config, CoreUrl, Settings};
use crate::error::{Error, Kind, Result};
use crate::events::Event;
use crate::heartbeat::{self, Ending};
use crate::log::Logger;
use crate::process::ProcessType;
use crate::run::{Body, Run};
use crate::sync::{self, Deadline, lock};
use crate::sys::fork::{self, Gate};
use crate::{panics, sys};
use lineage::Lineage;
use session::Session;
use shared::Shared;

/// Past the budget, for the library's threads to exit and its last messages to be delivered.
const GRACE: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
pub enum Budget {
    Configured,
    /// `None` is for ever.
    Of(Option<Duration>),
}

/// Locked before the table, when both are.
#[derive(Default)]
struct Setup {
    settings: Settings,
    logger: Option<Logger>,
    /// Fixed from the moment a start begins.
    config: Option<Config>,
    session: Option<Arc<Session>>,
    heartbeat: Option<JoinHandle<()>>,
}

pub struct Worker {
    lineage: Lineage,
    setup: Mutex<Setup>,
    shared: Arc<Shared>,
    lease: Lease,
}

impl Worker {
    pub fn new() -> Self {
        sys::host::stay_loaded();
        fork::watch();
        let _gate = Gate::hold();
        panics::install_quiet_hook();
        Self {
            lineage: Lineage::new(),
            setup: Mutex::default(),
            shared: Arc::default(),
            lease: Lease::default(),
        }
    }

    fn enter(&self) -> Result<Option<Gate>> {
        self.lineage.enter(|| {
            self.shared.wake.leave_parent();
            self.shared.events.leave_parent();
        })
    }

    fn configure(&self, change: impl FnOnce(&mut Setup) -> Result) -> Result {
        let _gate = self.enter()?;
        let mut setup = lock(&self.setup);
        if setup.config.is_some() || self.shared.finished.is_set() {
            return Err(Kind::State
                .because("settings cannot change once the worker has been started or shut down"));
        }
        change(&mut setup)
    }

    pub fn set(&self, key: &str, value: &str) -> Result {
        self.configure(|setup| setup.settings.set(key, value))
    }

    pub fn set_logger(&self, logger: Option<Logger>) -> Result {
        self.configure(|setup| {
            setup.logger = logger;
            Ok(())
        })
    }

    pub fn check_settings(&self) -> Result {
        let _gate = self.enter()?;
        let setup = lock(&self.setup);
        if setup.config.is_some() { Ok(()) } else { setup.settings.resolve().1 }
    }

    pub fn on_release(&self, hook: Option<Hook>) -> Result {
        let _gate = self.enter()?;
        self.lease.set_hook(hook);
        Ok(())
    }

    pub fn register(
        &self,
        name: &str,
        kind: ProcessType,
        body: Option<Body>,
        user_data: usize,
    ) -> Result {
        let _gate = self.enter()?;
        self.shared.table().register(name, kind, body, user_data)
    }

    pub fn set_state_known(&self, name: &str, is_known: bool) -> Result {
        let _gate = self.enter()?;
        let mut table = self.shared.table();
        let index = table.find(name).ok_or(Kind::Argument)?;
        table.set_known(index, is_known);
        Ok(())
    }

    pub fn start(&self) -> Result {
        let (config, logger) = self.claim_start()?;
        let Some(core) = config.core_url.clone().filter(|_| config.enabled) else {
            session::announce_off(&config, logger, &self.shared, &self.lease);
            return Ok(());
        };
        let launched = self.launch(config, core, logger);
        if launched.is_err() {
            self.undo_start();
        }
        launched
    }

    fn claim_start(&self) -> Result<(Config, Option<Logger>)> {
        let _gate = self.enter()?;
        let mut setup = lock(&self.setup);
        if self.shared.table().ending.is_some() {
            return Err(Kind::State.because("the worker has been shut down; make a new one"));
        } else if setup.config.is_some() {
            return Err(Kind::State.because("the worker is already started"));
        }
        let (config, verdict) = setup.settings.resolve();
        verdict?;
        setup.config = Some(config.clone());
        self.lineage.set_started(true);
        Ok((config, setup.logger.clone()))
    }

    fn launch(&self, config: Config, core: CoreUrl, logger: Option<Logger>) -> Result {
        let session = Session::open(config, core, logger, &self.shared, &self.lease)?;
        lock(&self.setup).session = Some(Arc::clone(&session));
        let thread = heartbeat::start(Arc::clone(&session.context), session)?;
        lock(&self.setup).heartbeat = Some(thread);
        Ok(())
    }

    fn undo_start(&self) {
        let session = lock(&self.setup).session.take();
        if let Some(courier) = session.and_then(|session| session.courier.clone()) {
            courier.close();
            courier.flush(None);
        }
        let _gate = Gate::hold();
        let mut setup = lock(&self.setup);
        setup.config = None;
        self.lineage.set_started(false);
        if self.shared.table().ending.is_some() {
            self.shared.finish();
        }
    }

    pub fn accept(&self, name: Option<&str>, deadline: Deadline) -> Result<Arc<Run>> {
        let attempt = || self.try_accept(name).transpose();
        self.shared.offers_bell.wait_for(deadline, attempt).unwrap_or(Err(Kind::Timeout.into()))
    }

    fn try_accept(&self, name: Option<&str>) -> Result<Option<Arc<Run>>> {
        let _gate = self.enter()?;
        let session = lock(&self.setup).session.clone();
        let mut table = self.shared.table();
        let index = match name {
            Some(name) => Some(
                table
                    .find(name)
                    .filter(|&index| table.slots[index].body.is_none())
                    .ok_or(Kind::Argument)?,
            ),
            None => table.offers().next().map(|(_, index)| index),
        };
        if table.is_closing {
            return Err(Kind::Closed.into());
        }
        Ok(session.zip(index).and_then(|(session, index)| session.accept(&mut table, index)))
    }

    pub fn next_event(&self, deadline: Deadline) -> Result<Event> {
        let attempt = || self.try_next_event().transpose();
        self.shared.events.bell.wait_for(deadline, attempt).unwrap_or(Err(Kind::Timeout.into()))
    }

    fn try_next_event(&self) -> Result<Option<Event>> {
        let _gate = self.enter()?;
        let was_requested = self.honour_shutdown_request();
        let event = self.shared.events.next();
        // A request that came just now may have had its ring silenced; queueing its hint rings again.
        if !was_requested {
            self.honour_shutdown_request();
        }
        event.transpose()
    }

    fn honour_shutdown_request(&self) -> bool {
        self.shared.shutdown_requested.is_set() && self.shared.table().is_closing
    }

    pub fn event_descriptor(&self) -> Result<RawFd> {
        let _gate = self.enter()?;
        let descriptor = self
            .shared
            .events
            .descriptor()
            .map_err(|error| Error::system("open a descriptor", error))?;
        self.honour_shutdown_request();
        Ok(descriptor)
    }

    pub fn status(&self) -> Result<String> {
        let _gate = self.enter()?;
        let setup = lock(&self.setup);
        let table = self.shared.table();
        let phase = match &setup.config {
            _ if self.shared.finished.is_set() => "stopped",
            _ if table.is_closing => "stopping",
            Some(_) => "started",
            None => "new",
        };
        let config = setup.config.clone().unwrap_or_else(|| setup.settings.resolve().0);
        Ok(status::render(
            phase,
            &config,
            setup.session.as_ref().map(|session| &*session.context),
            &table,
        ))
    }

    /// Async-signal-safe.
    pub fn request_shutdown(&self) {
        if !self.lineage.is_inherited() {
            self.shared.shutdown_requested.set_and(|| self.shared.wake_everyone());
        } else if !self.lineage.is_started() {
            // The descriptors are still the parent's.
            self.shared.shutdown_requested.set();
        }
    }

    pub fn wait(&self, deadline: Deadline) -> Result {
        drop(self.enter()?);
        if !self.shared.shutdown_requested.wait(deadline) {
            return Err(Kind::Timeout.into());
        }
        let _gate = self.enter()?;
        self.honour_shutdown_request();
        Ok(())
    }

    pub fn shutdown(&self, budget: Budget) -> Result {
        drop(self.enter()?);
        if self.lease.id().is_in_callback() {
            return Err(Kind::State.into());
        }
        let (deadline, is_first) = self.begin_shutdown(budget)?;
        let deadline = deadline.map(|deadline| deadline + GRACE);
        let has_finished = self.shared.finished.wait(deadline);

        let gate = self.enter()?;
        let mut setup = lock(&self.setup);
        let heartbeat = setup.heartbeat.take_if(|_| has_finished);
        let courier = setup.session.as_ref().and_then(|session| session.courier.clone());
        drop(setup);
        if is_first {
            self.shared.events.close();
        }
        drop(gate);
        heartbeat.map(JoinHandle::join);
        if let Some(courier) = courier.filter(|_| has_finished) {
            courier.flush(deadline);
        }
        let _gate = self.enter()?;
        if self.shared.table().outlook().has_runs { Err(Kind::Timeout.into()) } else { Ok(()) }
    }

    /// Returns this caller's deadline, and whether it is the one that the heartbeat goes by.
    fn begin_shutdown(&self, budget: Budget) -> Result<(Deadline, bool)> {
        let _gate = self.enter()?;
        self.request_shutdown();
        let setup = lock(&self.setup);
        let budget = match budget {
            Budget::Of(budget) => budget,
            Budget::Configured => {
                Some(setup.config.as_ref().map_or(Duration::ZERO, |config| config.shutdown_timeout))
            }
        };
        let mut table = self.shared.table();
        let is_first = table.ending.is_none();
        table.ending.get_or_insert(Ending::within(budget));
        if setup.config.as_ref().is_some_and(|config| config.enabled) {
            self.shared.wake.ring();
        } else {
            self.shared.finish();
        }
        Ok((sync::after(budget), is_first))
    }

    pub fn free(self: Box<Self>) {
        let Ok(gate) = self.enter() else {
            // Its descriptors are the parent's, and its locks may be held by threads that are gone.
            return std::mem::forget(self);
        };
        let is_shut_down = self.shared.table().ending.is_some();
        drop(gate);
        if self.lease.id().is_in_callback() {
            // Waiting here would be waiting for this very callback. The heartbeat ends on its own.
            let _ = self.begin_shutdown(Budget::Configured);
        } else if !is_shut_down {
            let _ = self.shutdown(Budget::Configured);
        }
    }
}
