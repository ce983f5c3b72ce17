//! The library's own messages. Saying one never blocks: another thread delivers it.

mod backlog;
mod thread;

use std::fmt::{Display, Write};
use std::sync::{Arc, Mutex};

use crate::config::{Level, Token};
use crate::sync::lock;
use crate::sys;
pub use backlog::Backlog;
pub use thread::LogThread;

pub const PREFIX: &str = "[Synapsys] ";
/// Fits the `text` of an event.
const MAX_BYTES: usize = 1023;

pub type Logger = Arc<dyn Fn(Level, &str) + Send + Sync>;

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

    pub fn say(&self, level: Level, message: &dyn Display) {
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

/// Makes text a message: adds the prefix, and escapes control characters, so that a name cannot forge a message.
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
    sys::host::write_to_stderr(&labelled(level, message));
}

pub fn labelled(level: Level, message: &str) -> String {
    let label = match level {
        Level::Warning => "warning: ",
        Level::Error => "error: ",
        _ => "",
    };
    format!("{PREFIX}{label}{}\n", &message[PREFIX.len()..])
}
