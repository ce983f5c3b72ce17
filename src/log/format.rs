//! The form of a message: one line, with a prefix.

use std::fmt::Write;

use crate::config::Level;

pub const PREFIX: &str = "[Synapsys] ";
/// A message must fit the `text` of the C API's event.
const MAX_BYTES: usize = 1023;

/// Makes text a message. It adds the prefix, and escapes control characters, so that a name cannot
/// forge a second message.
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

/// A message as a line of stderr, where only a word can show its level.
pub fn for_stderr(level: Level, message: &str) -> String {
    let label = match level {
        Level::Warning => "warning: ",
        Level::Error => "error: ",
        _ => "",
    };
    format!("{PREFIX}{label}{}\n", &message[PREFIX.len()..])
}
