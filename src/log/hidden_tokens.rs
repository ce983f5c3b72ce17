//! The tokens that neither a message nor a run's output may show.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Mutex;

use crate::config::Token;
use crate::sync::lock;

/// The token in use and those around it, which a text may hold after a rotation.
const MAX_TOKENS: usize = 8;

/// They are kept with the one that was last added first.
#[derive(Default)]
pub struct HiddenTokens(Mutex<Vec<Token>>);

impl HiddenTokens {
    pub fn add(&self, token: Token) {
        let mut tokens = lock(&self.0);
        tokens.retain(|known| *known != token);
        tokens.insert(0, token);
        tokens.truncate(MAX_TOKENS);
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let tokens = lock(&self.0);
        let mut found: Vec<_> = tokens.iter().filter(|it| text.contains(it.reveal())).collect();
        // One token may be a part of another, whose rest would otherwise be left to see.
        found.sort_by_key(|token| Reverse(token.reveal().len()));
        found.iter().fold(text.into(), |text, token| token.redact(&text).into())
    }

    /// Like `redact`, for text in which a line break may divide a token.
    pub fn redact_across_lines(&self, text: &str) -> String {
        let joined =
            lock(&self.0).iter().fold(text.into(), |text: String, it| it.join_pieces(&text));
        self.redact(&joined).into()
    }

    /// Like `redact_across_lines`, for text whose end was cut off, perhaps within a token.
    pub fn redact_cut(&self, text: &str) -> String {
        self.trim_partial_token(&self.redact_across_lines(text)).into()
    }

    /// For text whose end was cut off: removes what may be the first part of a token from its end.
    pub fn trim_partial_token<'a>(&self, text: &'a str) -> &'a str {
        let longest = lock(&self.0).iter().map(|token| token.prefix_length_at_end(text)).max();
        &text[..text.len() - longest.unwrap_or(0)]
    }
}
