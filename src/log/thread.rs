//! Delivers messages on a thread of its own, so that a slow reader holds up nothing else.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::{Backlog, Logger};
use crate::config::Level;
use crate::error::panics;
use crate::sync::lease::Lease;
use crate::sync::{self, Bell, Deadline, lock};
use crate::sys;

/// `flush` gives up on a reader that takes this long over one message.
const STUCK_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Mail {
    backlog: Backlog,
    is_closed: bool,
    delivered: u64,
    is_finished: bool,
    thread: Option<JoinHandle<()>>,
}

/// The thread that calls a logger, or writes to stderr.
#[derive(Default)]
pub struct LogThread {
    mail: Mutex<Mail>,
    posted: Bell,
    progressed: Bell,
}

impl LogThread {
    pub fn spawn(logger: Logger, lease: Lease) -> io::Result<Arc<Self>> {
        let courier = Arc::new(Self::default());
        let thread = sys::thread::spawn("synapsys-log", {
            let courier = Arc::clone(&courier);
            move || courier.deliver(&logger, lease)
        })?;
        lock(&courier.mail).thread = Some(thread);
        Ok(courier)
    }

    fn deliver(&self, logger: &Logger, lease: Lease) {
        lease.id().claim_thread();
        let next = || {
            let mut mail = lock(&self.mail);
            mail.backlog.pop().map(Some).or(mail.is_closed.then_some(None))
        };
        while let Some(Some((level, message))) = self.posted.wait_for(None, next) {
            let _ = panics::catch_hosts(|| logger(level, &message));
            let mut mail = lock(&self.mail);
            mail.delivered += 1;
            if mail.is_closed {
                self.progressed.ring();
            }
        }
        drop(lease);
        lock(&self.mail).is_finished = true;
        self.progressed.ring();
    }

    pub fn post(&self, level: Level, message: String) {
        let mut mail = lock(&self.mail);
        if !mail.is_closed {
            mail.backlog.push(level, message);
            drop(mail);
            self.posted.ring();
        }
    }

    /// The thread ends once it has delivered what it has.
    pub fn close(&self) {
        lock(&self.mail).is_closed = true;
        self.posted.ring();
    }

    /// After `close`, waits for the thread for as long as it makes progress.
    pub fn flush(&self, deadline: Deadline) {
        while !lock(&self.mail).is_finished {
            let seen = lock(&self.mail).delivered;
            let progress = || {
                Some(lock(&self.mail))
                    .filter(|mail| mail.is_finished || mail.delivered > seen)
                    .map(drop)
            };
            let patience = sync::earlier(deadline, sync::after(Some(STUCK_AFTER)));
            if self.progressed.wait_for(patience, progress).is_none() || sync::has_passed(deadline)
            {
                return;
            }
        }
        let thread = lock(&self.mail).thread.take();
        thread.map(JoinHandle::join);
    }
}
