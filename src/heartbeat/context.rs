//! What the heartbeat shares with the rest of a started worker.

use std::sync::Arc;

use super::health::Health;
use crate::config::{Config, CoreUrl};
use crate::log::Log;
use crate::output::Buffer;
use crate::sys::HeartbeatWaker;

pub struct HeartbeatContext {
    pub config: Config,
    pub core: CoreUrl,
    pub log: Arc<Log>,
    pub output: Arc<Buffer>,
    pub health: Health,
    /// Wakes the heartbeat thread.
    pub waker: Arc<HeartbeatWaker>,
}

impl HeartbeatContext {
    pub fn new(
        config: Config,
        core: CoreUrl,
        log: Arc<Log>,
        waker: Arc<HeartbeatWaker>,
    ) -> Arc<Self> {
        let backlog_waker = config.prompt_reports.then(|| Arc::clone(&waker));
        let output = Arc::new(Buffer::new(log.hidden_tokens(), move || {
            if let Some(waker) = &backlog_waker {
                waker.wake();
            }
        }));
        let health = Health::new(core.clone(), Arc::clone(&log));
        Arc::new(Self { config, core, log, output, health, waker })
    }
}
