//! A queue that can be waited for, polled by descriptor, and interrupted by a signal handler.

use std::io;

use super::{Bell, Deadline, Latch, Mutex, lock};
use crate::sys::{Flag, Pollable};

pub trait Mail {
    fn is_empty(&self) -> bool;
    /// Whether what the interrupt stands for has been put in it.
    fn has_heeded_interrupt(&self) -> bool;
}

/// The flag is up while there is mail, or an interrupt that nobody has heeded.
#[derive(Default)]
pub struct Mailbox<T> {
    mail: Mutex<T>,
    bell: Bell,
    flag: Flag,
    interrupt: Latch,
}

impl<T: Mail> Mailbox<T> {
    /// Async-signal-safe. `also` runs in the first call, before anyone is woken.
    pub fn interrupt(&self, also: impl FnOnce()) {
        self.interrupt.set_and(|| {
            also();
            self.flag.raise();
            self.bell.ring();
        });
    }

    pub fn interruption(&self) -> &Latch {
        &self.interrupt
    }

    pub fn put<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut mail = lock(&self.mail);
        let was_empty = mail.is_empty();
        let outcome = change(&mut mail);
        if was_empty && !mail.is_empty() {
            self.flag.raise();
        }
        drop(mail);
        if was_empty {
            self.bell.ring();
        }
        outcome
    }

    pub fn take<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut mail = lock(&self.mail);
        let outcome = change(&mut mail);
        if mail.is_empty() {
            self.flag.lower();
            // A signal handler takes no lock, so that may have undone what it did just now.
            self.raise_if_due(&mail);
        }
        outcome
    }

    /// Calls `attempt` now and after each change, until it gives a value or the deadline passes.
    pub fn wait_for<R>(&self, deadline: Deadline, attempt: impl FnMut() -> Option<R>) -> Option<R> {
        self.bell.wait_for(deadline, attempt)
    }

    pub fn pollable(&self) -> io::Result<Pollable> {
        let mail = lock(&self.mail);
        let pollable = self.flag.open()?;
        self.raise_if_due(&mail);
        Ok(pollable)
    }

    pub fn leave_parent(&self) {
        self.flag.leave_parent();
        self.raise_if_due(&lock(&self.mail));
    }

    fn raise_if_due(&self, mail: &T) {
        if !mail.is_empty() || (self.interrupt.is_set() && !mail.has_heeded_interrupt()) {
            self.flag.raise();
        }
    }
}
