//! The queue of events and messages that event loops and bindings read.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use crate::config::Level;
use crate::error::{Kind, Result};
use crate::log::Backlog;
use crate::sync::Queue;

/// What [`Worker::next_event`](crate::Worker::next_event) gives. They come in the order in which
/// they happened, except that `Log` comes after any other that waits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Event {
    /// A start of this hosted process is on offer. Repeats that wait coalesce.
    Start(Arc<str>),
    /// The run of this hosted process was asked to stop. Repeats that wait coalesce.
    Stop(Arc<str>),
    /// A shutdown was requested. It comes once, after the `Stop` of every run.
    Shutdown,
    /// A message, when `log-target` is `events`.
    Log(Level, String),
    /// How [`Worker::begin_start`](crate::Worker::begin_start) ended. It precedes every `Start`.
    Started(Result),
    /// How the shutdown ended: `Timeout` if runs remain. It comes once, and only `Log` can follow
    /// it.
    Finished(Result),
    /// Messages wait for [`Worker::next_message`](crate::Worker::next_message). It comes again only
    /// after that has taken them all.
    Messages,
    /// The work of this hosted process may begin. It comes only after
    /// [`Run::wait_to_begin`](crate::Run::wait_to_begin) has returned false.
    Begin(Arc<str>),
}

#[derive(Default)]
pub struct EventQueue {
    /// Every event that waits, but for messages.
    events: VecDeque<Event>,
    /// The same events again, so that a repeat is found at once.
    waiting: HashSet<Event>,
    messages: Backlog,
    /// Messages are taken with `pop_message` alone, and are not events.
    are_messages_apart: bool,
    has_had_shutdown: bool,
    /// `Finished` has been queued, and only messages that are kept apart are still taken.
    is_closed: bool,
}

impl Queue for EventQueue {
    fn is_empty(&self) -> bool {
        self.events.is_empty() && (self.are_messages_apart || self.messages.is_empty())
    }

    fn has_handled_interrupt(&self) -> bool {
        self.has_had_shutdown
    }
}

impl EventQueue {
    pub fn push(&mut self, event: Event) {
        if self.is_closed {
            return;
        }
        match event {
            Event::Shutdown => self.has_had_shutdown = true,
            Event::Finished(_) => self.is_closed = true,
            _ => {}
        }
        if self.waiting.insert(event.clone()) {
            self.events.push_back(event);
        }
    }

    pub fn push_message(&mut self, level: Level, message: String) {
        if self.are_messages_apart && self.messages.is_empty() {
            self.push(Event::Messages);
        }
        if self.are_messages_apart || !self.is_closed {
            self.messages.push(level, message);
        }
    }

    pub fn keep_messages_apart(&mut self) {
        self.are_messages_apart = true;
    }

    /// `None` means that nothing waits yet, and `Closed` that nothing ever will.
    pub fn pop(&mut self) -> Option<Result<Event>> {
        if let Some(event) = self.events.pop_front() {
            self.waiting.remove(&event);
            return Some(Ok(event));
        }
        if !self.are_messages_apart
            && let Some((level, message)) = self.messages.pop()
        {
            return Some(Ok(Event::Log(level, message)));
        }
        self.is_closed.then(|| Err(Kind::Closed.into()))
    }

    pub fn pop_message(&mut self) -> Option<(Level, String)> {
        self.messages.pop()
    }
}
