//! A worker's start.

use std::sync::Arc;
use std::time::Duration;

use super::events::Event;
use super::life::Life;
use super::lineage::Claim;
use super::session::Session;
use super::voice::Voice;
use super::{Attempt, Worker};
use crate::error::Result;
use crate::heartbeat::{self, Patience, Subject};
use crate::sync::{self, lock};

impl Worker {
    /// Reads the environment and any files that the settings name, and begins to beat. It waits
    /// for Core only with `fail-fast`. A start that failed can be tried again.
    pub fn start(&self) -> Result {
        self.launch(Patience::Wait)
    }

    /// Like [`start`](Self::start), but it waits for no file and no health check. If this returns
    /// `Ok`, [`Event::Started`] follows with the outcome.
    pub fn begin_start(&self) -> Result {
        self.launch(Patience::None)
    }

    fn launch(&self, patience: Patience) -> Result {
        let (voice, session) = self.claim_start(patience)?;
        let Some(session) = session else {
            voice.flush(sync::after(Some(Duration::from_millis(100))));
            return Ok(());
        };
        match heartbeat::start(Arc::clone(&session.context), session.clone(), patience) {
            Ok(thread) => {
                let _gate = self.enter()?;
                let mut setup = lock(&self.setup);
                let is_ours = |it: &&mut Attempt| {
                    it.session.as_ref().is_some_and(|it| Arc::ptr_eq(it, &session))
                };
                if let Some(attempt) = setup.attempt.as_mut().filter(is_ours) {
                    attempt.heartbeat = Some(thread);
                }
                Ok(())
            }
            Err(error) => {
                session.fail_to_begin(&error);
                // Then the outcome is an event.
                if patience == Patience::None { Ok(()) } else { Err(error) }
            }
        }
    }

    /// `New` to `Starting`, or to `Off`, for which there is no session.
    fn claim_start(&self, patience: Patience) -> Result<(Voice, Option<Arc<Session>>)> {
        let _gate = self.enter()?;
        let mut setup = lock(&self.setup);
        // A trial on a copy. Whoever could change the answer needs the gate or the setup.
        let mut life = self.shared.ledger().life;
        life.begin_start()?;
        let (config, verdict) = setup.overrides.resolve();
        verdict?;
        let trigger = &self.shared.trigger;
        let voice = Voice::open(&config, setup.logger.clone(), trigger, &self.lease)?;
        self.shared.ledger().life.begin_start().inspect_err(|_| voice.close())?;
        trigger.lineage.claim(Claim::Starting);

        let tells_of_start = patience == Patience::None;
        let session = config.core_url.clone().filter(|_| config.enabled).map(|core| {
            Session::open(
                config.clone(),
                core,
                voice.clone(),
                &self.shared,
                &self.lease,
                tells_of_start,
            )
        });
        if session.is_none() {
            voice.log.info("this worker is off (enabled=false): it will not contact Core");
            if tells_of_start {
                self.shared.hint(Event::Started(Ok(())));
            }
            self.shared.advance(Life::turn_off);
            trigger.lineage.claim(Claim::Started);
        }
        let attempt =
            Attempt { config, voice: voice.clone(), session: session.clone(), heartbeat: None };
        setup.attempt = Some(attempt);
        Ok((voice, session))
    }
}
