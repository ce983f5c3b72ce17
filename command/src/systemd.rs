//! Tells a service manager such as systemd how the command is doing. Without one, nothing is sent.

use std::env;
use std::io;
use std::os::unix::net::UnixDatagram;
use std::process;
use std::time::{Duration, Instant};

use synapsys::{Status, Worker};

use crate::sys;

pub fn notify_ready() {
    let _ = notify("READY=1");
}

pub fn notify_stopping() {
    let _ = notify("STOPPING=1");
}

/// The `sd-notify` crate would take an abstract address for a path, and could block.
fn notify(state: &str) -> io::Result<()> {
    if let Some(address) = env::var_os("NOTIFY_SOCKET") {
        let socket = UnixDatagram::unbound()?;
        // A manager that is busy is waited for, but one that hangs must not hold up the jobs.
        socket.set_write_timeout(Some(Duration::from_millis(100)))?;
        socket.send_to_addr(format!("{state}\n").as_bytes(), &sys::socket_address(&address)?)?;
    }
    Ok(())
}

/// Sends the regular signs of life without which the service manager restarts the command.
pub struct Watchdog {
    period: Duration,
    pub due_at: Instant,
}

impl Watchdog {
    /// Returns `None` unless the service manager has asked for signs of life.
    pub fn from_environment() -> Option<Self> {
        let number = |name| env::var(name).ok()?.trim().parse::<u64>().ok();
        let limit = Duration::from_micros(number("WATCHDOG_USEC")?);
        let is_for_another =
            number("WATCHDOG_PID").is_some_and(|pid| pid != u64::from(process::id()));
        if limit.is_zero() || is_for_another {
            return None;
        }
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
        if worker.status().is_ok_and(|status| is_heartbeat_running(&status)) {
            let _ = notify("WATCHDOG=1");
        }
    }
}

/// One turn of the heartbeat's loop takes an interval and a request at most. The loop counts as
/// stuck after twice that.
pub fn is_heartbeat_running(status: &Status) -> bool {
    let longest_turn = status.settings.heartbeat_interval + status.settings.request_timeout;
    status.last_turn_age.is_none_or(|age| age < 2 * longest_turn)
}
