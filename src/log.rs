//! The library's own messages. Saying one never blocks: another thread delivers it.

use std::collections::VecDeque;
use std::fmt::{Display, Write};
use std::io;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::callback::Lease;
use crate::config::{Level, Token};
use crate::sync::{self, Bell, Deadline, lock};
use crate::sys;

pub const PREFIX: &str = "[Synapsys] ";
/// Fits the `text` of an event.
const MAX_BYTES: usize = 1023;
const MAX_WAITING: usize = 10_000;
/// `flush` gives up on a reader that takes this long over one message.
const STUCK_AFTER: Duration = Duration::from_secs(1);

pub type Logger = Arc<dyn Fn(Level, &str) + Send + Sync>;

/// Messages that wait for a reader. When it is full, the oldest give way to a count of them.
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

pub struct Log {
    level: Level,
    sink: Box<dyn Fn(Level, String) + Send + Sync>,
    tokens: Mutex<Vec<Token>>,
}

impl Log {
    /// `sink` must not block.
    pub fn new(level: Level, sink: impl Fn(Level, String) + Send + Sync + 'static) -> Self {
        Self { level, sink: Box::new(sink), tokens: Mutex::default() }
    }

    pub fn debug(&self, message: impl Display) {
        self.say(Level::Debug, &message);
    }

    pub fn info(&self, message: impl Display) {
        self.say(Level::Info, &message);
    }

    pub fn warn(&self, message: impl Display) {
        self.say(Level::Warning, &message);
    }

    pub fn error(&self, message: impl Display) {
        self.say(Level::Error, &message);
    }

    fn say(&self, level: Level, message: &dyn Display) {
        if level >= self.level {
            (self.sink)(level, one_line(&message.to_string()));
        }
    }

    /// From now on `quote` hides this token, and the few before it.
    pub fn hide(&self, token: Token) {
        let mut tokens = lock(&self.tokens);
        tokens.truncate(3);
        tokens.insert(0, token);
    }

    /// Makes someone else's text fit for a message: no token, one line, and short.
    pub fn quote(&self, text: &str, max_chars: usize) -> String {
        let text = lock(&self.tokens)
            .iter()
            .fold(text.trim().to_owned(), |text, token| token.redact(&text));
        let kept = text.char_indices().nth(max_chars).map_or(text.len(), |(at, _)| at);
        let words = text[..kept].split_whitespace().collect::<Vec<_>>().join(" ");
        if kept < text.len() { words + "..." } else { words }
    }
}

/// Adds the prefix, and escapes control characters, so that a name cannot forge a message.
pub fn one_line(text: &str) -> String {
    let mut line = String::from(PREFIX);
    for character in text.chars() {
        let before = line.len();
        if character.is_control() {
            let _ = write!(line, "{}", character.escape_debug());
        } else {
            line.push(character);
        }
        if line.len() > MAX_BYTES {
            line.truncate(before);
            break;
        }
    }
    line
}

pub fn to_stderr(level: Level, message: &str) {
    let label = match level {
        Level::Warning => "warning: ",
        Level::Error => "error: ",
        _ => "",
    };
    sys::fd::write_to_stderr(format!("{PREFIX}{label}{}\n", &message[PREFIX.len()..]).as_bytes());
}

#[derive(Default)]
struct Mail {
    backlog: Backlog,
    is_closed: bool,
    delivered: u64,
    is_finished: bool,
    thread: Option<JoinHandle<()>>,
}

/// The thread that calls a logger, or writes to stderr.
#[derive(Default)]
pub struct Courier {
    mail: Mutex<Mail>,
    posted: Bell,
    progressed: Bell,
}

impl Courier {
    pub fn spawn(logger: Logger, lease: Lease) -> io::Result<Arc<Self>> {
        let courier = Arc::new(Self::default());
        let thread = sys::thread::spawn("synapsys-log", {
            let courier = Arc::clone(&courier);
            move || courier.deliver(&logger, lease)
        })?;
        lock(&courier.mail).thread = Some(thread);
        Ok(courier)
    }

    fn deliver(&self, logger: &Logger, lease: Lease) {
        lease.id().claim_thread();
        let next = || {
            let mut mail = lock(&self.mail);
            mail.backlog.pop().map(Some).or(mail.is_closed.then_some(None))
        };
        while let Some(Some((level, message))) = self.posted.wait_for(None, next) {
            logger(level, &message);
            let mut mail = lock(&self.mail);
            mail.delivered += 1;
            if mail.is_closed {
                self.progressed.ring();
            }
        }
        drop(lease);
        lock(&self.mail).is_finished = true;
        self.progressed.ring();
    }

    pub fn post(&self, level: Level, message: String) {
        let mut mail = lock(&self.mail);
        if !mail.is_closed {
            mail.backlog.push(level, message);
            drop(mail);
            self.posted.ring();
        }
    }

    /// The thread ends once it has delivered what it has.
    pub fn close(&self) {
        lock(&self.mail).is_closed = true;
        self.posted.ring();
    }

    /// After `close`, waits for the thread for as long as it makes progress.
    pub fn flush(&self, deadline: Deadline) {
        while !lock(&self.mail).is_finished {
            let seen = lock(&self.mail).delivered;
            let progress = || {
                Some(lock(&self.mail))
                    .filter(|mail| mail.is_finished || mail.delivered > seen)
                    .map(drop)
            };
            let patience = sync::earlier(deadline, sync::after(Some(STUCK_AFTER)));
            if self.progressed.wait_for(patience, progress).is_none() || sync::has_passed(deadline)
            {
                return;
            }
        }
        let thread = lock(&self.mail).thread.take();
        thread.map(JoinHandle::join);
    }
}
