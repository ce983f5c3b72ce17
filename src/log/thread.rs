//! Delivers messages on a thread of its own, so that a slow logger holds up nothing else.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::backlog::Backlog;
use crate::config::Level;
use crate::error::panics;
use crate::sync::lease::Lease;
use crate::sync::{self, Deadline, Wakeup, lock};
use crate::sys;

/// `flush` gives up on a logger that takes this long over one message.
const STUCK_AFTER: Duration = Duration::from_secs(1);

/// The host's function for messages, or ours for stderr.
pub type Logger = Arc<dyn Fn(Level, &str) + Send + Sync>;

#[derive(Default)]
struct LogThreadState {
    backlog: Backlog,
    /// No more messages are taken.
    is_closed: bool,
    delivered: u64,
    /// The logger has had its last call.
    is_finished: bool,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
pub struct LogThread {
    state: Mutex<LogThreadState>,
    /// Wakes the thread.
    posted: Wakeup,
    /// Wakes callers of `flush`.
    progressed: Wakeup,
}

impl LogThread {
    pub fn spawn(logger: Logger, lease: Lease) -> io::Result<Arc<Self>> {
        let log_thread = Arc::new(Self::default());
        let thread = sys::thread::spawn("synapsys-log", {
            let log_thread = Arc::clone(&log_thread);
            move || log_thread.deliver_all(&logger, lease)
        })?;
        lock(&log_thread.state).thread = Some(thread);
        Ok(log_thread)
    }

    fn deliver_all(&self, logger: &Logger, lease: Lease) {
        lease.id().claim_thread();
        while let Some((level, message)) = self.wait_for_message() {
            let _ = panics::catch_hosts(|| logger(level, &message));
            let mut state = lock(&self.state);
            state.delivered += 1;
            if state.is_closed {
                self.progressed.wake();
            }
        }
        drop(lease);
        lock(&self.state).is_finished = true;
        self.progressed.wake();
    }

    /// `None` once it is closed and no message is left.
    fn wait_for_message(&self) -> Option<(Level, String)> {
        loop {
            let count = self.posted.count();
            let mut state = lock(&self.state);
            let message = state.backlog.pop();
            if message.is_some() || state.is_closed {
                return message;
            }
            drop(state);
            self.posted.wait(count, None);
        }
    }

    pub fn post(&self, level: Level, message: String) {
        let mut state = lock(&self.state);
        if !state.is_closed {
            state.backlog.push(level, message);
            drop(state);
            self.posted.wake();
        }
    }

    /// The thread ends once it has delivered what it has.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.posted.wake();
    }

    /// After `close`, waits for the thread for as long as it makes progress.
    pub fn flush(&self, deadline: Deadline) {
        while !lock(&self.state).is_finished {
            let delivered_before = lock(&self.state).delivered;
            let has_progressed = || {
                let state = lock(&self.state);
                (state.is_finished || state.delivered > delivered_before).then_some(())
            };
            let stuck_at = sync::earlier(deadline, sync::after(Some(STUCK_AFTER)));
            let is_stuck = self.progressed.wait_for(stuck_at, has_progressed).is_none();
            if is_stuck || sync::has_passed(deadline) {
                return;
            }
        }
        let thread = lock(&self.state).thread.take();
        if let Some(thread) = thread {
            let _ = thread.join();
        }
    }
}
