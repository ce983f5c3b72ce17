//! Waking the heartbeat thread, whether it sleeps or awaits a reply.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use tokio::sync::Notify;

use super::futex::{self, Word};

#[derive(Default)]
struct Wakeup {
    /// It is 1 from a `wake` until the heartbeat thread has noticed.
    is_pending: Word,
    task: Notify,
}

#[derive(Default)]
pub struct HeartbeatWaker(Arc<Wakeup>);

impl HeartbeatWaker {
    pub fn wake(&self) {
        self.0.is_pending.store(1, SeqCst);
        futex::wake_all(&self.0.is_pending);
        self.0.task.notify_one();
    }

    pub fn alarm(&self) -> io::Result<Alarm> {
        Ok(Alarm(Arc::clone(&self.0)))
    }

    /// Does nothing, since Windows has no `fork`.
    pub fn leave_parent(&self) {}
}

pub struct Alarm(Arc<Wakeup>);

impl Alarm {
    /// Blocks until the deadline or a `wake`, and needs no runtime. It may end early.
    pub fn sleep_until(&self, deadline: Option<Instant>) {
        futex::wait(&self.0.is_pending, 0, deadline);
        self.0.is_pending.swap(0, SeqCst);
    }

    pub async fn woken(&self) {
        while self.0.is_pending.swap(0, SeqCst) == 0 {
            self.0.task.notified().await;
        }
    }
}
