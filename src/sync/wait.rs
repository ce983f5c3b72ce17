//! Waits that a signal handler can end.

use std::sync::atomic::Ordering::SeqCst;

use super::{Deadline, has_passed};
use crate::sys::futex::{self, Word};

/// A condition variable without a mutex, so that waking its waiters is async-signal-safe.
#[derive(Default)]
pub struct Wakeup(Word);

impl Wakeup {
    pub fn wake(&self) {
        self.0.fetch_add(1, SeqCst);
        futex::wake_all(&self.0);
    }

    /// How often it has been woken. Take this before you test a condition, and give it to `wait`.
    pub fn count(&self) -> u32 {
        self.0.load(SeqCst)
    }

    /// Sleeps unless it has been woken since `count` was taken. It may end early.
    pub fn wait(&self, count: u32, deadline: Deadline) {
        futex::wait(&self.0, count, deadline);
    }

    /// Calls `attempt` now and after each wake-up, until it gives a value or the deadline passes.
    pub fn wait_for<T>(
        &self,
        deadline: Deadline,
        mut attempt: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        loop {
            let count = self.count();
            if let Some(value) = attempt() {
                return Some(value);
            }
            if has_passed(deadline) {
                return None;
            }
            self.wait(count, deadline);
        }
    }
}

/// A flag that is set once and can be waited for. Setting it is async-signal-safe.
#[derive(Default)]
pub struct Latch(Word);

impl Latch {
    /// Returns whether this call was the one that set it.
    pub fn set(&self) -> bool {
        let is_first = self.set_without_waking();
        if is_first {
            self.wake();
        }
        is_first
    }

    /// Like `set`, but those who wait already sleep on until `wake`.
    pub fn set_without_waking(&self) -> bool {
        self.0.swap(1, SeqCst) == 0
    }

    pub fn wake(&self) {
        futex::wake_all(&self.0);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(SeqCst) != 0
    }

    /// Returns whether it was set before the deadline.
    pub fn wait(&self, deadline: Deadline) -> bool {
        while !self.is_set() && !has_passed(deadline) {
            futex::wait(&self.0, 0, deadline);
        }
        self.is_set()
    }
}
