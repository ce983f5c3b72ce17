//! Locks that survive a caught panic, and ways to wait. `tests/models.rs` checks those with loom.

pub mod lease;
mod mailbox;
mod wait;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

pub use mailbox::{Mail, Mailbox};
pub use wait::{Bell, Latch};

/// When a wait gives up; `None` is never.
pub type Deadline = Option<Instant>;

pub fn after(timeout: Option<Duration>) -> Deadline {
    timeout.and_then(|timeout| Instant::now().checked_add(timeout))
}

pub fn has_passed(deadline: Deadline) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

pub fn earlier(a: Deadline, b: Deadline) -> Deadline {
    a.into_iter().chain(b).min()
}

/// A panic is reported where it is caught. It must not also fail every later call.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A latch that a task can await too.
#[derive(Default)]
pub struct Signal {
    latch: Latch,
    tasks: Notify,
}

impl Signal {
    pub fn set(&self) {
        if self.set_quietly() {
            self.wake();
        }
    }

    /// Returns whether this call was the one that set it. Those who wait sleep on until `wake`.
    pub fn set_quietly(&self) -> bool {
        self.latch.set_quietly()
    }

    pub fn wake(&self) {
        self.latch.wake();
        self.tasks.notify_waiters();
    }

    pub fn is_set(&self) -> bool {
        self.latch.is_set()
    }

    pub fn wait(&self, deadline: Deadline) -> bool {
        self.latch.wait(deadline)
    }

    pub async fn wait_async(&self) {
        let notified = self.tasks.notified();
        if !self.is_set() {
            notified.await;
        }
    }
}
