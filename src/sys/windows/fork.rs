//! Windows has no `fork`, so the gate is only a lock that one thread holds at a time.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub fn generation() -> u32 {
    0
}

pub fn watch() {}

thread_local! {
    static IS_HELD_HERE: Cell<bool> = const { Cell::new(false) };
}

/// A thread that holds one may take another. Hold it briefly, and drop the inner before the outer.
pub struct Gate(Option<MutexGuard<'static, ()>>);

impl Gate {
    pub fn hold() -> Self {
        static GATE: Mutex<()> = Mutex::new(());
        let is_outermost = !IS_HELD_HERE.replace(true);
        Self(is_outermost.then(|| GATE.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        IS_HELD_HERE.set(self.0.is_none());
    }
}
