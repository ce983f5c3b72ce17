//! A queue that can be waited for, polled by descriptor, and interrupted by a signal handler.
//!
//! A handler can take no lock, so it cannot add an item. It marks the queue as interrupted, which
//! wakes the reader, and the reader adds the item that the interrupt stands for.

use std::io;

use super::{Deadline, Latch, Mutex, Wakeup, lock};
use crate::sys::{Flag, Pollable};

pub trait Queue {
    fn is_empty(&self) -> bool;
    /// Whether the item that the interrupt stands for has been added, now or earlier.
    fn has_handled_interrupt(&self) -> bool;
}

/// Its descriptor is readable while it has items, or an interrupt that is not handled.
#[derive(Default)]
pub struct PollableQueue<T> {
    queue: Mutex<T>,
    changed: Wakeup,
    descriptor: Flag,
    interrupted: Latch,
}

impl<T: Queue> PollableQueue<T> {
    /// This is async-signal-safe.
    pub fn interrupt(&self) {
        self.interrupted.set_without_waking();
        self.descriptor.raise();
        self.changed.wake();
    }

    /// Makes a change that may add items.
    pub fn put<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut queue = lock(&self.queue);
        let was_empty = queue.is_empty();
        let result = change(&mut queue);
        if was_empty && !queue.is_empty() {
            self.descriptor.raise();
        }
        drop(queue);
        if was_empty {
            self.changed.wake();
        }
        result
    }

    /// Makes a change that may remove items.
    pub fn take<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut queue = lock(&self.queue);
        let result = change(&mut queue);
        if queue.is_empty() {
            self.descriptor.lower();
            // A signal handler takes no lock, so that may have undone what it did just now.
            self.raise_if_due(&queue);
        }
        result
    }

    /// Calls `attempt` now and after each change, until it gives a value or the deadline passes.
    pub fn wait_for<R>(&self, deadline: Deadline, attempt: impl FnMut() -> Option<R>) -> Option<R> {
        self.changed.wait_for(deadline, attempt)
    }

    pub fn pollable(&self) -> io::Result<Pollable> {
        let queue = lock(&self.queue);
        let pollable = self.descriptor.open()?;
        self.raise_if_due(&queue);
        Ok(pollable)
    }

    /// In a forked child, swaps the parent's descriptor for one of its own.
    pub fn leave_parent(&self) {
        self.descriptor.leave_parent();
        self.raise_if_due(&lock(&self.queue));
    }

    fn raise_if_due(&self, queue: &T) {
        let is_interrupted = self.interrupted.is_set() && !queue.has_handled_interrupt();
        if !queue.is_empty() || is_interrupted {
            self.descriptor.raise();
        }
    }
}
