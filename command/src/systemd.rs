//! What a service manager is told. Without one, nothing is sent.

use std::time::{Duration, Instant};

use sd_notify::{NotifyState, notify};
use synapsys::Worker;

pub fn ready() {
    let _ = notify(&[NotifyState::Ready]);
}

pub fn stopping() {
    let _ = notify(&[NotifyState::Stopping]);
}

pub struct Watchdog {
    period: Duration,
    pub due: Instant,
}

impl Watchdog {
    pub fn asked_for() -> Option<Self> {
        sd_notify::watchdog_enabled().map(|limit| Self { period: limit / 3, due: Instant::now() })
    }

    /// Vouches for the heartbeat's loop, whether or not Core is up.
    pub fn tend(&mut self, worker: &Worker, now: Instant) {
        if now < self.due {
            return;
        }
        self.due = now + self.period;
        let is_turning = worker.status().is_ok_and(|status| {
            let longest_turn = status.settings.heartbeat_interval + status.settings.request_timeout;
            status.last_turn_age.is_none_or(|age| age < 2 * longest_turn)
        });
        if is_turning {
            let _ = notify(&[NotifyState::Watchdog]);
        }
    }
}
