//! What the heartbeat shares with the rest of a started worker.

use std::sync::Arc;

use super::crash_request::CrashRequest;
use super::health::Health;
use crate::config::{Config, CoreUrl};
use crate::log::Log;
use crate::output::Buffer;
use crate::sys::HeartbeatWaker;
use crate::wire::request::Identity;

pub struct HeartbeatContext {
    pub config: Config,
    pub core: CoreUrl,
    pub log: Arc<Log>,
    pub output: Arc<Buffer>,
    pub health: Health,
    /// Wakes the heartbeat thread.
    pub waker: Arc<HeartbeatWaker>,
    pub crash: Arc<CrashRequest>,
}

impl HeartbeatContext {
    pub fn new(
        config: Config,
        core: CoreUrl,
        log: Arc<Log>,
        waker: Arc<HeartbeatWaker>,
        crash: Arc<CrashRequest>,
    ) -> Arc<Self> {
        let backlog_waker = config.prompt_reports.then(|| Arc::clone(&waker));
        let output = Arc::new(Buffer::new(log.hidden_tokens(), move || {
            if let Some(waker) = &backlog_waker {
                waker.wake();
            }
        }));
        let health = Health::new(core.clone(), Arc::clone(&log));
        Arc::new(Self { config, core, log, output, health, waker, crash })
    }

    pub(super) fn identity(&self) -> Identity<'_> {
        Identity {
            worker_name: self.config.worker_name.as_deref().unwrap_or_default(),
            framework: &self.config.framework,
            host: &self.config.host,
            heartbeat_interval: self.config.heartbeat_interval.as_secs(),
        }
    }
}
