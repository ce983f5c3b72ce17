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

    /// Removes the line breaks from inside the token, wherever `text` has it in pieces, so that
    /// `redact` finds it. A short token is left alone, since its pieces may be innocent words.
    pub(crate) fn join_pieces(&self, text: &str) -> String {
        if self.0.len() < MIN_DISTINCTIVE_LENGTH {
            return text.into();
        }
        let (mut joined, mut copied_up_to) = (String::new(), 0);
        for start in memchr::memchr_iter(self.0.as_bytes()[0], text.as_bytes()) {
            let mut letters = letters(&text[start..]);
            let is_next = |byte| letters.next().filter(|&(_, it)| it == byte).map(|(at, _)| at);
            let mut places = self.0.bytes().map(is_next);
            if start >= copied_up_to
                && let Some(last) = places.try_fold(0, |_, place| place)
            {
                joined.extend([&text[copied_up_to..start], &self.0]);
                copied_up_to = start + last + 1;
            }
        }
        joined + &text[copied_up_to..]
    }

    /// Returns the length of the longest end of `text` that is a first part of the token.
    pub(crate) fn prefix_length_at_end(&self, text: &str) -> usize {
        let start_of = |length| {
            let mut letters = letters(text).rev();
            let is_next = |byte| letters.next().filter(|&(_, it)| it == byte).map(|(at, _)| at);
            self.0[..length].bytes().rev().map(is_next).try_fold(0, |_, place| place)
        };
        (1..=self.0.len()).rev().find_map(start_of).map_or(0, |start| text.len() - start)
    }
}

/// Returns each byte that is no line break, with its position.
fn letters(text: &str) -> impl DoubleEndedIterator<Item = (usize, u8)> {
    text.bytes().enumerate().filter(|(_, byte)| !matches!(byte, b'\r' | b'\n'))
}
