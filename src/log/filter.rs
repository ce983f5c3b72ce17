//! What every message passes through: the level that is wanted, and the hiding of the token.

use std::fmt::Display;
use std::sync::Arc;

use super::format::one_line;
use super::hidden_tokens::HiddenTokens;
use crate::config::{Level, Token};

pub struct Log {
    level: Level,
    sink: Box<dyn Fn(Level, String) + Send + Sync>,
    tokens: Arc<HiddenTokens>,
}

impl Log {
    /// `sink` must not block.
    pub fn new(level: Level, sink: impl Fn(Level, String) + Send + Sync + 'static) -> Self {
        Self { level, sink: Box::new(sink), tokens: Arc::default() }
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

    /// From now on this token is hidden, by `quote` and in the runs' output.
    pub fn hide(&self, token: Token) {
        self.tokens.add(token);
    }

    pub fn hidden_tokens(&self) -> Arc<HiddenTokens> {
        Arc::clone(&self.tokens)
    }

    /// Makes someone else's text fit for a message: no token, one line, and short.
    pub fn quote(&self, text: &str, max_chars: usize) -> String {
        let text = self.tokens.redact_across_lines(text.trim());
        let kept = text.char_indices().nth(max_chars).map_or(text.len(), |(at, _)| at);
        let words = text[..kept].split_whitespace().collect::<Vec<_>>().join(" ");
        if kept < text.len() { words + "..." } else { words }
    }
}
