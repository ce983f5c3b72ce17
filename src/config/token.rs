//! The value of the setting `core-token`.

use super::parse::Parsed;

/// A shorter token may well be part of an innocent word.
const MIN_DISTINCTIVE_LENGTH: usize = 8;

/// The bearer token. It is neither `Debug` nor `Display`, so that it cannot slip into a message.
#[derive(Clone, PartialEq, Eq)]
pub struct Token(String);

impl Token {
    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        if text.is_empty() {
            Err("is empty")
        } else if text.bytes().all(|byte| byte.is_ascii_graphic()) {
            Ok(Self(text.into()))
        } else if text.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            Err("holds a no-break space or the like, as text from a web page may; remove it")
        } else if !text.is_ascii() {
            Err("holds a character that is not ASCII, and may be invisible; copy the token again")
        } else {
            Err("must be the token alone: one word of printable ASCII, without \"Bearer\"")
        }
    }

    /// Returns the token itself, which only a request's header may hold.
    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }

    /// Hides the token in text that others wrote, such as a reply that echoes the request. A short
    /// token is hidden only where it is a whole word.
    pub(crate) fn redact(&self, text: &str) -> String {
        let mut redacted = String::new();
        let mut copied_up_to = 0;
        for (start, token) in text.match_indices(&self.0) {
            let end = start + token.len();
            let is_inside_a_word = text[..start].ends_with(char::is_alphanumeric)
                || text[end..].starts_with(char::is_alphanumeric);
            if token.len() >= MIN_DISTINCTIVE_LENGTH || !is_inside_a_word {
                redacted.push_str(&text[copied_up_to..start]);
                redacted.push_str("[redacted]");
                copied_up_to = end;
            }
        }
        redacted.push_str(&text[copied_up_to..]);
        redacted
    }

    /// Returns the length of the longest first part of the token that `text` ends with.
    pub(crate) fn prefix_length_at_end(&self, text: &str) -> usize {
        (1..=self.0.len()).rev().find(|&length| text.ends_with(&self.0[..length])).unwrap_or(0)
    }
}
