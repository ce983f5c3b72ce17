//! The queue of hints and messages that event loops and bindings read.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use crate::config::Level;
use crate::error::{Kind, Result};
use crate::log::Backlog;
use crate::sync::Mail;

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
    /// How [`Worker::begin_shutdown`](crate::Worker::begin_shutdown) ended: `Timeout` if runs
    /// remain. It comes once, and only `Log` can follow it.
    Finished(Result),
    /// Messages wait for [`Worker::next_message`](crate::Worker::next_message). It comes again only
    /// after that has taken them all.
    Messages,
}

#[derive(Default)]
pub struct Events {
    hints: VecDeque<Event>,
    /// The same hints again, to coalesce repeats.
    queued: HashSet<Event>,
    messages: Backlog,
    are_messages_apart: bool,
    has_told_of_shutdown: bool,
    has_told_of_finish: bool,
    wants_finish: bool,
    finish: Option<Result>,
    is_closed: bool,
}

impl Mail for Events {
    fn is_empty(&self) -> bool {
        self.hints.is_empty() && (self.are_messages_apart || self.messages.is_empty())
    }

    fn has_heeded_interrupt(&self) -> bool {
        self.has_told_of_shutdown
    }
}

impl Events {
    pub fn hint(&mut self, hint: Event) {
        self.has_told_of_shutdown |= hint == Event::Shutdown;
        if !self.is_closed && self.queued.insert(hint.clone()) {
            self.hints.push_back(hint);
        }
    }

    pub fn log(&mut self, level: Level, message: String) {
        if self.are_messages_apart && self.messages.is_empty() {
            self.hint(Event::Messages);
        }
        if self.are_messages_apart || !self.is_closed {
            self.messages.push(level, message);
        }
    }

    pub fn keep_messages_apart(&mut self) {
        self.are_messages_apart = true;
    }

    /// `None` means that nothing waits yet.
    pub fn next(&mut self) -> Option<Result<Event>> {
        let event = match self.hints.pop_front() {
            Some(hint) => Some(hint).inspect(|hint| _ = self.queued.remove(hint)),
            None if self.are_messages_apart => None,
            None => self.next_message().map(|(level, message)| Event::Log(level, message)),
        };
        let is_over = self.is_closed && !self.wants_finish;
        event.map(Ok).or_else(|| is_over.then(|| Err(Kind::Closed.into())))
    }

    pub fn next_message(&mut self) -> Option<(Level, String)> {
        self.messages.pop()
    }

    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// Only those who ask get `Finished`, so programs that predate it never see it.
    pub fn ask_for_finish(&mut self) {
        self.wants_finish = !self.has_told_of_finish;
        self.tell_of_finish();
    }

    pub fn wants_finish(&self) -> bool {
        self.wants_finish
    }

    pub fn finish(&mut self, outcome: Result) {
        (self.is_closed, self.finish) = (true, Some(outcome));
        self.tell_of_finish();
    }

    fn tell_of_finish(&mut self) {
        if let Some(outcome) = self.finish.clone().filter(|_| self.wants_finish) {
            (self.wants_finish, self.has_told_of_finish) = (false, true);
            self.hints.push_back(Event::Finished(outcome));
        }
    }
}
