//! Waits that a signal handler can end.

use std::sync::atomic::Ordering::SeqCst;

use super::{Deadline, has_passed};
use crate::sys::futex::{self, Word};

/// A condition variable without a mutex, so that ringing it is async-signal-safe.
#[derive(Default)]
pub struct Bell(Word);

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
pub struct Latch(Word);

impl Latch {
    /// Returns whether this call was the one that set it.
    pub fn set(&self) -> bool {
        self.set_and(|| {})
    }

    /// The call that sets it runs `also` before it wakes anyone.
    pub fn set_and(&self, also: impl FnOnce()) -> bool {
        let first = self.set_quietly();
        if first {
            also();
            self.wake();
        }
        first
    }

    /// Those who are waiting already sleep on until `wake`.
    pub fn set_quietly(&self) -> bool {
        self.0.swap(1, SeqCst) == 0
    }

    pub fn wake(&self) {
        futex::wake_all(&self.0);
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
