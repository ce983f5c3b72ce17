//! What every message passes through: the level that is wanted, and the hiding of the token.

use std::fmt::Display;
use std::sync::Mutex;

use super::format::one_line;
use crate::config::{Level, Token};
use crate::sync::lock;

/// The token in use and those before it, which a text may still hold after a rotation.
const HIDDEN_TOKENS: usize = 4;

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
        self.write(Level::Debug, &message);
    }

    pub fn info(&self, message: impl Display) {
        self.write(Level::Info, &message);
    }

    pub fn warn(&self, message: impl Display) {
        self.write(Level::Warning, &message);
    }

    pub fn error(&self, message: impl Display) {
        self.write(Level::Error, &message);
    }

    pub fn write(&self, level: Level, message: &dyn Display) {
        if level >= self.level {
            (self.sink)(level, one_line(&message.to_string()));
        }
    }

    /// From now on `quote` hides this token.
    pub fn hide(&self, token: Token) {
        let mut tokens = lock(&self.tokens);
        tokens.insert(0, token);
        tokens.truncate(HIDDEN_TOKENS);
    }

    /// Makes someone else's text fit for a message: no token, one line, and short.
    pub fn quote(&self, text: &str, max_chars: usize) -> String {
        let mut text = text.trim().to_owned();
        for token in lock(&self.tokens).iter() {
            text = token.redact(&text);
        }
        let kept = text.char_indices().nth(max_chars).map_or(text.len(), |(at, _)| at);
        let words = text[..kept].split_whitespace().collect::<Vec<_>>().join(" ");
        if kept < text.len() { words + "..." } else { words }
    }
}
