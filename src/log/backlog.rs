//! Messages that wait for a reader.

use std::collections::VecDeque;

use super::format::PREFIX;
use crate::config::Level;

const MAX_WAITING: usize = 10_000;

/// When it is full, the oldest give way to a count of them.
#[derive(Default)]
pub struct Backlog {
    messages: VecDeque<(Level, String)>,
    dropped: u64,
}

impl Backlog {
    pub fn push(&mut self, level: Level, message: String) {
        if self.messages.len() == MAX_WAITING {
            self.messages.pop_front();
            self.dropped += 1;
        }
        self.messages.push_back((level, message));
    }

    pub fn pop(&mut self) -> Option<(Level, String)> {
        match std::mem::take(&mut self.dropped) {
            0 => self.messages.pop_front(),
            count => Some((
                Level::Warning,
                format!("{PREFIX}{count} messages were dropped: they were not read in time"),
            )),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }
}
