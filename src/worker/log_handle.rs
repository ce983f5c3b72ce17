//! Chooses where a started worker's messages go.

use std::sync::Arc;

use super::events::EventQueue;
use crate::config::{Config, Level, LogTarget};
use crate::error::{Error, Result};
use crate::log::{self, Log, LogThread, Logger};
use crate::sync::lease::Lease;
use crate::sync::{Deadline, PollableQueue};
use crate::sys;

/// The log, and the thread that delivers its messages if it needs one.
pub struct LogHandle {
    pub log: Arc<Log>,
    thread: Option<Arc<LogThread>>,
}

impl LogHandle {
    pub fn open(
        config: &Config,
        logger: Option<Logger>,
        events: &Arc<PollableQueue<EventQueue>>,
        lease: &Lease,
    ) -> Result<Self> {
        let level = config.log_level;
        let without_thread = |log: Log| Ok(Self { log: log.into(), thread: None });
        if level == Level::Silent || (logger.is_none() && config.log_target == LogTarget::Events) {
            let events = Arc::clone(events);
            return without_thread(Log::new(level, move |level, message| {
                events.put(|queue| queue.push_message(level, message));
            }));
        }
        if logger.is_none() && !config.enabled {
            // A worker that is off logs one line, which is not worth a thread.
            return without_thread(Log::new(level, |level, message| {
                sys::host::offer_to_stderr(&log::for_stderr(level, &message));
            }));
        }
        let logger = logger.unwrap_or_else(|| {
            Arc::new(|level, message| sys::host::write_to_stderr(&log::for_stderr(level, message)))
        });
        let thread = LogThread::spawn(logger, Arc::clone(lease))
            .map_err(|error| Error::system("start the log thread", error))?;
        let log = Log::new(level, {
            let thread = Arc::clone(&thread);
            move |level, message| thread.post(level, message)
        });
        Ok(Self { log: log.into(), thread: Some(thread) })
    }

    /// Takes no more messages, and waits for the delivery of the rest while it makes progress.
    pub fn close(&self, deadline: Deadline) {
        if let Some(thread) = &self.thread {
            thread.close();
            thread.flush(deadline);
        }
    }
}
