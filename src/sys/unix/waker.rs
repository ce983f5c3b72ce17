//! Waking the heartbeat thread, whether it sleeps or awaits a reply.
//!
//! A reply is awaited in tokio, which can watch a pipe. A sleep is on a futex and not on that pipe:
//! after SIGSTOP and SIGCONT, Linux resumes `ppoll` with the time that was left, so a beat that is
//! overdue would wait. A futex keeps its deadline.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use tokio::net::unix::pipe::Receiver;

use super::flag::Flag;
use super::futex::{self, Word};

#[derive(Default)]
pub struct HeartbeatWaker {
    /// It is 1 from a `wake` until the heartbeat thread has noticed.
    is_pending: Arc<Word>,
    pipe: Flag,
}

impl HeartbeatWaker {
    /// This is async-signal-safe.
    pub fn wake(&self) {
        self.is_pending.store(1, SeqCst);
        self.pipe.raise();
        futex::wake_all(&self.is_pending);
    }

    /// Call it inside the runtime that will await the alarm.
    pub fn alarm(&self) -> io::Result<Alarm> {
        let pipe = Receiver::from_owned_fd_unchecked(self.pipe.duplicate()?)?;
        Ok(Alarm { is_pending: Arc::clone(&self.is_pending), pipe })
    }

    /// Gives a forked child a pipe of its own, so that it does not wake its parent.
    pub fn leave_parent(&self) {
        self.pipe.leave_parent();
    }
}

pub struct Alarm {
    is_pending: Arc<Word>,
    pipe: Receiver,
}

impl Alarm {
    /// Blocks until the deadline or a `wake`, and needs no runtime. It may end early.
    pub fn sleep_until(&self, deadline: Option<Instant>) {
        futex::wait(&self.is_pending, 0, deadline);
        self.is_pending.swap(0, SeqCst);
    }

    /// Completes after a `wake`. It may also complete for one that has already ended a sleep.
    pub async fn woken(&self) {
        let _ = self.pipe.readable().await;
        let _ = self.pipe.try_read(&mut [0; 4096]);
    }
}
