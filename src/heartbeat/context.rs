//! What the heartbeat shares with the rest of a started worker.

use std::sync::Arc;

use super::health::Health;
use crate::config::{Config, CoreUrl};
use crate::log::Log;
use crate::output::Buffer;
use crate::sys::Waker;

pub struct HeartbeatContext {
    pub config: Config,
    pub core: CoreUrl,
    pub log: Arc<Log>,
    pub output: Arc<Buffer>,
    pub health: Health,
    /// Wakes the heartbeat thread.
    pub waker: Arc<Waker>,
}

impl HeartbeatContext {
    pub fn new(config: Config, core: CoreUrl, log: Arc<Log>, waker: Arc<Waker>) -> Arc<Self> {
        let backlog_waker = config.prompt_reports.then(|| Arc::clone(&waker));
        let output = Arc::new(Buffer::new(move || {
            if let Some(waker) = &backlog_waker {
                waker.wake();
            }
        }));
        let health = Health::new(core.clone(), Arc::clone(&log));
        Arc::new(Self { config, core, log, output, health, waker })
    }
}
