//! Splits a stream of bytes into the lines that a terminal would end up showing.

use bstr::ByteSlice;

pub const MAX_CHARS: usize = 16_000;
/// Always more than `MAX_CHARS` characters, so that a cut can be told from an exact fit.
const MAX_BYTES: usize = 4 * (MAX_CHARS + 1);
const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;

/// Where the stream is within an ECMA-48 escape sequence.
#[derive(Clone, Copy, Default, PartialEq)]
enum Escape {
    #[default]
    Outside,
    Begun,
    Intermediate,
    /// After `ESC [`: colours and cursor movement.
    Control,
    /// After `ESC ]` and its kin: titles and links.
    Text,
}

impl Escape {
    /// `None` if the byte cannot be part of the sequence, and so is ordinary output.
    fn after(self, byte: u8) -> Option<Self> {
        match (self, byte) {
            (_, b'\n' | b'\r' | ESC) => None,
            (Self::Begun, b'[') | (Self::Control, 0x20..=0x3f) => Some(Self::Control),
            (Self::Text, BEL) => Some(Self::Outside),
            (Self::Begun, b']' | b'P' | b'X' | b'^' | b'_') | (Self::Text, _) => Some(Self::Text),
            (_, 0x20..=0x2f) => Some(Self::Intermediate),
            (_, 0x30..=0x7e) => Some(Self::Outside),
            _ => None,
        }
    }
}

pub struct SplitLine<'a> {
    pub text: &'a str,
    pub was_cut: bool,
}

#[derive(Default)]
pub struct Splitter {
    unfinished: Vec<u8>,
    escape: Escape,
    /// A `\r` was seen, so more text replaces the line, while a `\n` keeps it.
    redrawing: bool,
}

impl Splitter {
    /// Blank lines are left out, because Core discards them.
    pub fn feed(&mut self, mut bytes: &[u8], emit: &mut impl FnMut(SplitLine)) {
        while let Some((&first, rest)) = bytes.split_first() {
            if self.escape != Escape::Outside {
                let next = self.escape.after(first);
                self.escape = next.unwrap_or_default();
                if next.is_some() {
                    bytes = rest;
                    continue;
                }
            }
            let Some(at) = memchr::memchr3(b'\n', b'\r', ESC, bytes) else {
                return self.append(bytes);
            };
            let (text, special) = (&bytes[..at], bytes[at]);
            bytes = &bytes[at + 1..];
            self.append(text);
            match special {
                b'\n' => self.finish(emit),
                b'\r' => self.redrawing = true,
                _ => self.escape = Escape::Begun,
            }
        }
    }

    /// Ends the line, as a newline would.
    pub fn finish(&mut self, emit: &mut impl FnMut(SplitLine)) {
        let line = self.unfinished.to_str_lossy();
        let cut = (line.len() > MAX_CHARS).then(|| line.char_indices().nth(MAX_CHARS)).flatten();
        let text = cut.map_or(&*line, |(at, _)| &line[..at]);
        if !text.trim_start().is_empty() {
            emit(SplitLine { text, was_cut: cut.is_some() });
        }
        self.unfinished.clear();
        (self.escape, self.redrawing) = (Escape::Outside, false);
    }

    fn append(&mut self, text: &[u8]) {
        if !text.is_empty() && std::mem::take(&mut self.redrawing) {
            self.unfinished.clear();
        }
        let room = MAX_BYTES - self.unfinished.len();
        self.unfinished.extend_from_slice(&text[..text.len().min(room)]);
    }
}
