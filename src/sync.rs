//! Locks that survive a caught panic, and waits that a signal handler can end.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::sys::futex;

/// When a wait gives up; `None` is never.
pub type Deadline = Option<Instant>;

pub fn after(timeout: Option<Duration>) -> Deadline {
    timeout.map(|timeout| Instant::now() + timeout)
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

/// A condition variable without a mutex, so that ringing it is async-signal-safe.
#[derive(Default)]
pub struct Bell(AtomicU32);

impl Bell {
    pub fn ring(&self) {
        self.0.fetch_add(1, SeqCst);
        futex::wake_all(&self.0);
    }

    /// Calls `attempt` now and after each ring, until it gives a value or the deadline passes.
    pub fn wait_for<T>(
        &self,
        deadline: Deadline,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        loop {
            let rings = self.0.load(SeqCst);
            if let Some(value) = attempt() {
                return Some(value);
            }
            if has_passed(deadline) {
                return None;
            }
            futex::wait(&self.0, rings, deadline);
        }
    }
}

/// A flag that is set once and can be waited for. Setting it is async-signal-safe.
#[derive(Default)]
pub struct Latch(AtomicU32);

impl Latch {
    /// Returns whether this call was the one that set it.
    pub fn set(&self) -> bool {
        self.set_and(|| {})
    }

    /// The call that sets it runs `also` before it wakes anyone.
    pub fn set_and(&self, also: impl FnOnce()) -> bool {
        let first = self.0.swap(1, SeqCst) == 0;
        if first {
            also();
            futex::wake_all(&self.0);
        }
        first
    }

    pub fn is_set(&self) -> bool {
        self.0.load(SeqCst) != 0
    }

    pub fn wait(&self, deadline: Deadline) -> bool {
        while !self.is_set() && !has_passed(deadline) {
            futex::wait(&self.0, 0, deadline);
        }
        self.is_set()
    }
}
