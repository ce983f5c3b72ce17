//! Waking the heartbeat thread, whether it sleeps or awaits a reply.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use tokio::sync::Notify;

use super::futex::{self, Word};

#[derive(Default)]
struct Call {
    is_unheard: Word,
    task: Notify,
}

#[derive(Default)]
pub struct Waker(Arc<Call>);

impl Waker {
    pub fn wake(&self) {
        self.0.is_unheard.store(1, SeqCst);
        futex::wake_all(&self.0.is_unheard);
        self.0.task.notify_one();
    }

    pub fn alarm(&self) -> io::Result<Alarm> {
        Ok(Alarm(Arc::clone(&self.0)))
    }

    pub fn leave_parent(&self) {}
}

pub struct Alarm(Arc<Call>);

impl Alarm {
    /// Needs no runtime. It may end early.
    pub fn sleep_until(&self, deadline: Option<Instant>) {
        futex::wait(&self.0.is_unheard, 0, deadline);
        self.0.is_unheard.swap(0, SeqCst);
    }

    pub async fn woken(&self) {
        while self.0.is_unheard.swap(0, SeqCst) == 0 {
            self.0.task.notified().await;
        }
    }
}
