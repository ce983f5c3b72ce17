//! Locks that a caught panic does not poison.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic is logged where it is caught. It must not also fail every later call.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A lock for state whose changes yield messages and events.
///
/// Those are published once the state is free again. Left at that, two threads could publish in
/// the opposite order to their changes, and a run would be "stopped" before it was "started". So
/// a thread takes its turn to publish before it releases the state.
#[derive(Default)]
pub struct StateLock<T> {
    state: Mutex<T>,
    turn_to_publish: Mutex<()>,
}

impl<T> StateLock<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.state)
    }

    /// Swaps the state's lock for the turn to publish. While it has that, the caller may only add
    /// to queues: it must not block, call the host, or lock the state again.
    pub fn unlock_to_publish(&self, state: MutexGuard<'_, T>) -> MutexGuard<'_, ()> {
        let turn = lock(&self.turn_to_publish);
        drop(state);
        turn
    }
}
