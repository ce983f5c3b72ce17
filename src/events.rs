//! The queue of hints that event loops and bindings read.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex};

use crate::config::Level;
use crate::error::{Kind, Result};
use crate::log::Backlog;
use crate::sync::{Bell, lock};
use crate::sys::doorbell::Doorbell;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Hint {
    Start(Arc<str>),
    Stop(Arc<str>),
    Shutdown,
}

pub enum Event {
    Hint(Hint),
    Log(Level, String),
}

#[derive(Default)]
struct Queue {
    hints: VecDeque<Hint>,
    /// The same hints again, to coalesce repeats.
    queued: HashSet<Hint>,
    messages: Backlog,
    is_closed: bool,
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.hints.is_empty() && self.messages.is_empty()
    }
}

#[derive(Default)]
pub struct Events {
    queue: Mutex<Queue>,
    pub bell: Bell,
    descriptor: Doorbell,
}

impl Events {
    pub fn hint(&self, hint: Hint) {
        self.add(|queue| {
            if queue.queued.insert(hint.clone()) {
                queue.hints.push_back(hint);
            }
        });
    }

    pub fn log(&self, level: Level, message: String) {
        self.add(|queue| queue.messages.push(level, message));
    }

    fn add(&self, push: impl FnOnce(&mut Queue)) {
        let mut queue = lock(&self.queue);
        if queue.is_closed {
            return;
        }
        let was_empty = queue.is_empty();
        push(&mut queue);
        if was_empty {
            self.descriptor.ring();
            drop(queue);
            self.bell.ring();
        }
    }

    /// Hints come before messages. `None` means that nothing waits yet.
    pub fn next(&self) -> Option<Result<Event>> {
        let mut queue = lock(&self.queue);
        let event = match queue.hints.pop_front() {
            Some(hint) => queue.queued.take(&hint).map(Event::Hint),
            None => queue.messages.pop().map(|(level, message)| Event::Log(level, message)),
        };
        if queue.is_empty() {
            self.descriptor.silence();
        }
        event.map(Ok).or_else(|| queue.is_closed.then(|| Err(Kind::Closed.into())))
    }

    pub fn descriptor(&self) -> io::Result<RawFd> {
        let queue = lock(&self.queue);
        let descriptor = self.descriptor.open()?;
        if !queue.is_empty() {
            self.descriptor.ring();
        }
        Ok(descriptor)
    }

    /// Makes readers look, for a hint that a signal handler cannot queue itself.
    pub fn nudge(&self) {
        self.descriptor.ring();
        self.bell.ring();
    }

    pub fn close(&self) {
        lock(&self.queue).is_closed = true;
        self.bell.ring();
    }

    pub fn leave_parent(&self) {
        self.descriptor.leave_parent();
        if !lock(&self.queue).is_empty() {
            self.descriptor.ring();
        }
    }
}
