//! The calls that start a worker.

use std::sync::Arc;
use std::time::Duration;

use once_cell::race::OnceBox;

use super::events::Event;
use super::fork::ForkPolicy;
use super::handle::Worker;
use super::heartbeat_thread::{HeartbeatThread, StartMode};
use super::life::Life;
use super::log_handle::LogHandle;
use super::shared::Session;
use crate::error::Result;
use crate::heartbeat::HeartbeatContext;
use crate::sync;

/// How long the start of a worker that is off waits for a logger to take its one message.
const OFF_MESSAGE_WAIT: Duration = Duration::from_millis(100);

impl Worker {
    /// Reads the environment and any files that the settings name, and begins to beat. It waits
    /// for Core only with `fail-fast`. A start that failed can be tried again.
    pub fn start(&self) -> Result {
        self.start_in(StartMode::Blocking)
    }

    /// Like [`start`](Self::start), but it waits for no file and no health check. If this returns
    /// `Ok`, [`Event::Started`] follows with the outcome.
    pub fn begin_start(&self) -> Result {
        self.start_in(StartMode::Background)
    }

    fn start_in(&self, mode: StartMode) -> Result {
        let session = self.open_session()?;
        let Some(context) = session.heartbeat.clone() else {
            self.turn_off(&session, mode);
            return Ok(());
        };
        let heartbeat = HeartbeatThread::new(&self.shared, &session, context, &self.lease, mode);
        match heartbeat.spawn() {
            Ok(thread) => {
                let _gate = self.enter()?;
                let mut state = self.shared.state();
                // The start may have failed on that thread already, and been tried again.
                if state.life.session().is_some_and(|current| Arc::ptr_eq(current, &session)) {
                    state.heartbeat_thread = Some(thread);
                }
                Ok(())
            }
            Err(error) => {
                heartbeat.fail_start(&error);
                // In the background, the outcome is an event.
                if mode == StartMode::Background { Ok(()) } else { Err(error) }
            }
        }
    }

    /// Fixes the settings, and moves the life from `New` to `Starting`.
    fn open_session(&self) -> Result<Arc<Session>> {
        let _gate = self.enter()?;
        let mut state = self.shared.state();
        state.life.check_new()?;
        let (config, validity) = state.overrides.resolve();
        validity?;
        let shutdown = &self.shared.shutdown;
        let log = LogHandle::open(&config, state.logger.clone(), &self.shared.events, &self.lease)?;
        let heartbeat = config.core_url.clone().filter(|_| config.enabled).map(|core| {
            let (waker, crash) = (Arc::clone(&shutdown.heartbeat), Arc::clone(&self.shared.crash));
            HeartbeatContext::new(config.clone(), core, Arc::clone(&log.log), waker, crash)
        });
        let session = Arc::new(Session { config, log, heartbeat, record: OnceBox::new() });
        state.life.begin_start(Arc::clone(&session));
        shutdown.fork_owner.set_policy(ForkPolicy::RefuseForNow);
        Ok(session)
    }

    fn turn_off(&self, session: &Session, mode: StartMode) {
        self.shared.shutdown.fork_owner.set_policy(ForkPolicy::Refuse);
        session.log.log.info("this worker is off (enabled=false): it will not contact Core");
        let event = (mode == StartMode::Background).then_some(Event::Started(Ok(())));
        self.shared.transition(Life::turn_off, event);
        session.log.close(sync::after(Some(OFF_MESSAGE_WAIT)));
    }
}
