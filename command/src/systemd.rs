//! Tells a service manager such as systemd how the command is doing. Without one, nothing is sent.

use std::time::{Duration, Instant};

use sd_notify::{NotifyState, notify};
use synapsys::Worker;

pub fn notify_ready() {
    let _ = notify(&[NotifyState::Ready]);
}

pub fn notify_stopping() {
    let _ = notify(&[NotifyState::Stopping]);
}

/// Sends the regular signs of life without which the service manager restarts the command.
pub struct Watchdog {
    period: Duration,
    pub due_at: Instant,
}

impl Watchdog {
    /// Returns `None` unless the service manager has asked for signs of life.
    pub fn from_environment() -> Option<Self> {
        let limit = sd_notify::watchdog_enabled()?;
        // With three in each limit, one that is late does no harm.
        Some(Self { period: limit / 3, due_at: Instant::now() })
    }

    /// Sends a sign of life if one is due and the heartbeat's loop is running. Whether Core is up
    /// does not count, since a restart of the command would not mend that.
    pub fn notify_if_due(&mut self, worker: &Worker, now: Instant) {
        if now < self.due_at {
            return;
        }
        self.due_at = now + self.period;
        if is_heartbeat_running(worker) {
            let _ = notify(&[NotifyState::Watchdog]);
        }
    }
}

/// One turn of the heartbeat's loop takes an interval and a request at most. The loop counts as
/// stuck after twice that.
fn is_heartbeat_running(worker: &Worker) -> bool {
    let Ok(status) = worker.status() else { return false };
    let longest_turn = status.settings.heartbeat_interval + status.settings.request_timeout;
    status.last_turn_age.is_none_or(|age| age < 2 * longest_turn)
}
