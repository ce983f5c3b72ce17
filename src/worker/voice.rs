//! Where a started worker's messages go.

use std::sync::Arc;

use super::trigger::Trigger;
use crate::config::{Config, Level, LogTarget};
use crate::error::{Error, Result};
use crate::log::{self, Log, LogThread, Logger};
use crate::sync::Deadline;
use crate::sync::lease::Lease;
use crate::sys;

#[derive(Clone)]
pub struct Voice {
    pub log: Arc<Log>,
    courier: Option<Arc<LogThread>>,
}

impl Voice {
    pub fn open(
        config: &Config,
        logger: Option<Logger>,
        trigger: &Arc<Trigger>,
        lease: &Lease,
    ) -> Result<Self> {
        let level = config.log_level;
        let direct = |log: Log| Ok(Self { log: log.into(), courier: None });
        if level == Level::Silent || (logger.is_none() && config.log_target == LogTarget::Events) {
            let trigger = Arc::clone(trigger);
            return direct(Log::new(level, move |level, message| {
                trigger.events.put(|events| events.log(level, message));
            }));
        } else if logger.is_none() && !config.enabled {
            // One line is not worth a thread.
            return direct(Log::new(level, |level, message| {
                sys::host::offer_to_stderr(&log::labelled(level, &message));
            }));
        }
        let logger = logger.unwrap_or_else(|| Arc::new(log::to_stderr));
        let courier = LogThread::spawn(logger, Arc::clone(lease))
            .map_err(|error| Error::system("start the log thread", error))?;
        let post_to = Arc::clone(&courier);
        let log = Log::new(level, move |level, message| post_to.post(level, message));
        Ok(Self { log: log.into(), courier: Some(courier) })
    }

    /// What has been said is still delivered.
    pub fn close(&self) {
        self.courier.iter().for_each(|courier| courier.close());
    }

    /// Closes, and waits for that delivery for as long as it makes progress.
    pub fn flush(&self, deadline: Deadline) {
        self.close();
        self.courier.iter().for_each(|courier| courier.flush(deadline));
    }
}
