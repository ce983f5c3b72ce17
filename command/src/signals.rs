//! What the signals that reach the command ask of it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::flag::register_conditional_shutdown;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

const ENDING_SIGNALS: [i32; 3] = [SIGINT, SIGQUIT, SIGTERM];
/// Under a launcher such as npm, one Ctrl-C arrives from the terminal and again from the launcher.
/// So signals within this time of the first are the same request.
const SAME_REQUEST_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    ReapChildren,
    Reload,
    /// The first request to end, with its signal.
    End(i32),
    /// A second one, which allows no grace.
    Kill,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// SIGHUP is a reload, and an end that was asked for is a success.
    Service,
    /// SIGHUP means that the terminal has gone.
    Foreground,
}

pub struct Signals {
    delivery: SignalDelivery<UnixStream, SignalOnly>,
    waker: UnixStream,
    exits_at_once: Arc<AtomicBool>,
    meaning: Meaning,
}

impl Signals {
    /// Until [`defer_to_loop`](Self::defer_to_loop), a request to end exits at once, since there is
    /// nothing to stop and the command may be waiting for a file or for Core.
    pub fn install(mode: Mode) -> io::Result<Self> {
        let exits_at_once = Arc::new(AtomicBool::new(true));
        let hangup = (mode == Mode::Foreground).then_some(SIGHUP);
        for signal in ENDING_SIGNALS.into_iter().chain(hangup) {
            let status = if mode == Mode::Service { 0 } else { status_of_death_by(signal) };
            register_conditional_shutdown(signal, status, Arc::clone(&exits_at_once))?;
        }
        let (reader, writer) = UnixStream::pair()?;
        let waker = writer.try_clone()?;
        let handled = ENDING_SIGNALS.into_iter().chain([SIGCHLD, SIGHUP]);
        let delivery = SignalDelivery::with_pipe(reader, writer, SignalOnly, handled)?;
        Ok(Self { delivery, waker, exits_at_once, meaning: Meaning { mode, end_asked_at: None } })
    }

    pub fn defer_to_loop(&self) {
        self.exits_at_once.store(false, SeqCst);
    }

    /// A byte on this socket makes the loop turn, as a signal does.
    pub fn waker(&self) -> io::Result<UnixStream> {
        self.waker.try_clone()
    }

    /// Returns what has been asked since the last call.
    pub fn take_requests(&mut self) -> Vec<Request> {
        let now = Instant::now();
        self.delivery.pending().filter_map(|signal| self.meaning.of(signal, now)).collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.delivery.get_read().as_fd()
    }
}

/// The kernel drops a signal to PID 1 that has no handler, so a container could not be stopped.
pub fn exit_on_signals_as_pid_1() -> io::Result<()> {
    if rustix::process::getpid().is_init() {
        for signal in ENDING_SIGNALS.into_iter().chain([SIGHUP]) {
            let always = Arc::new(AtomicBool::new(true));
            register_conditional_shutdown(signal, status_of_death_by(signal), always)?;
        }
    }
    Ok(())
}

/// This is the status that a shell would report.
fn status_of_death_by(signal: i32) -> i32 {
    128 + signal
}

/// What a signal means depends on those before it.
struct Meaning {
    mode: Mode,
    end_asked_at: Option<Instant>,
}

impl Meaning {
    fn of(&mut self, signal: i32, now: Instant) -> Option<Request> {
        match (signal, self.end_asked_at) {
            (SIGCHLD, _) => Some(Request::ReapChildren),
            (SIGHUP, Some(_)) => None,
            (SIGHUP, None) if self.mode == Mode::Service => Some(Request::Reload),
            (_, Some(first)) => (now >= first + SAME_REQUEST_WITHIN).then_some(Request::Kill),
            (_, None) => {
                self.end_asked_at = Some(now);
                Some(Request::End(signal))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requests(mode: Mode, signals: &[(i32, u64)]) -> Vec<Request> {
        let (mut meaning, start) = (Meaning { mode, end_asked_at: None }, Instant::now());
        let at = |ms| start + Duration::from_millis(ms);
        signals.iter().filter_map(|&(signal, ms)| meaning.of(signal, at(ms))).collect()
    }

    #[test]
    fn a_second_signal_counts_a_second_after_the_first() {
        let signals = [(SIGINT, 0), (SIGTERM, 5), (SIGINT, 999), (SIGQUIT, 1000)];
        assert_eq!(requests(Mode::Service, &signals), [Request::End(SIGINT), Request::Kill]);
    }

    #[test]
    fn a_hangup_reloads_a_service_ends_a_try_and_never_kills() {
        let signals = [(SIGHUP, 0), (SIGQUIT, 5), (SIGHUP, 5000)];
        assert_eq!(requests(Mode::Service, &signals), [Request::Reload, Request::End(SIGQUIT)]);
        assert_eq!(requests(Mode::Foreground, &signals), [Request::End(SIGHUP)]);
    }
}
