//! Splits a stream of bytes into the lines that a terminal would end up showing.

use std::time::{Duration, Instant};

use bstr::ByteSlice;

pub const MAX_CHARS: usize = 16_000;
/// Ends a line that was cut, within `MAX_CHARS`.
pub const CUT_MARK: &str = "... [cut]";
/// Always more than `MAX_CHARS` characters, so that a cut can be told from an exact fit.
const MAX_BYTES: usize = 4 * (MAX_CHARS + 1);
/// More than this is not kept from one line to the next.
const USUAL_BYTES: usize = 512;
const BETWEEN_FRAMES: Duration = Duration::from_secs(10);
const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
const BACKSPACE: u8 = 0x08;

/// Where the stream is within an ECMA-48 escape sequence. Unlike a terminal's parser, this one
/// lets a newline end any sequence, so that a stray ESC cannot swallow the lines after it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Escape {
    #[default]
    Outside,
    Begun,
    Intermediate,
    /// After `ESC [`: colours and cursor movement, with the number read so far.
    Control(u8),
    /// After `ESC ]` and its kin: titles and links.
    Text,
}

impl Escape {
    /// `None` if the byte cannot be part of the sequence, and so is ordinary output.
    fn after(self, byte: u8) -> Option<Self> {
        match (self, byte) {
            (_, b'\n' | b'\r' | ESC) => None,
            (Self::Control(number), b'0'..=b'9') => {
                Some(Self::Control(number.saturating_mul(10).saturating_add(byte - b'0')))
            }
            (Self::Begun, b'[') | (Self::Control(_), 0x20..=0x3f) => Some(Self::Control(0)),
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

/// Where a splitter's lines go.
pub trait Sink {
    fn line(&mut self, line: SplitLine);

    /// Asked only while a line is being redrawn.
    fn now(&self) -> Instant {
        Instant::now()
    }
}

impl<F: FnMut(SplitLine)> Sink for F {
    fn line(&mut self, line: SplitLine) {
        self(line);
    }
}

#[derive(Default)]
pub struct Splitter {
    /// The line up to the cursor.
    unfinished: Vec<u8>,
    /// What the cursor has moved back over, in reverse.
    passed: Vec<u8>,
    escape: Escape,
    /// A `\r` was seen, so more text replaces the line, while a `\n` keeps it.
    redrawing: bool,
    /// When a line that keeps being redrawn next shows a frame.
    frame_due: Option<Instant>,
}

impl Splitter {
    /// Blank lines are left out, because Core discards them.
    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut impl Sink) {
        while let Some((&first, rest)) = bytes.split_first() {
            if self.escape != Escape::Outside && self.continue_escape(first, sink) {
                bytes = rest;
                continue;
            }
            let end = memchr::memchr3(b'\n', b'\r', ESC, bytes).unwrap_or(bytes.len());
            let mut text = &bytes[..end];
            while let Some(at) = memchr::memchr(BACKSPACE, text) {
                self.append(&text[..at], sink);
                self.move_back(1, sink);
                text = &text[at + 1..];
            }
            self.append(text, sink);
            match bytes.get(end) {
                Some(b'\n') => self.finish(sink),
                Some(b'\r') => self.redrawing = true,
                Some(_) => self.escape = Escape::Begun,
                None => return,
            }
            bytes = &bytes[end + 1..];
        }
    }

    /// Returns whether the byte belongs to the sequence.
    fn continue_escape(&mut self, byte: u8, sink: &mut impl Sink) -> bool {
        match (self.escape, byte) {
            (Escape::Control(0 | 1), b'G') => self.redrawing = true,
            (Escape::Control(count), b'D') => self.move_back(count.max(1), sink),
            (Escape::Control(_), b'K') => self.passed.clear(),
            _ => {}
        }
        let next = self.escape.after(byte);
        self.escape = next.unwrap_or_default();
        next.is_some()
    }

    /// Ends the line, as a newline would.
    pub fn finish(&mut self, sink: &mut impl Sink) {
        self.show(sink);
        let mut unfinished = std::mem::take(self).unfinished;
        unfinished.clear();
        unfinished.shrink_to(USUAL_BYTES);
        self.unfinished = unfinished;
    }

    fn show(&mut self, sink: &mut impl Sink) {
        let cursor = self.unfinished.len();
        self.unfinished.extend(self.passed.iter().rev());
        let mut line = self.unfinished.to_str_lossy();
        let was_cut = line.len() > MAX_CHARS && line.chars().count() > MAX_CHARS;
        if was_cut {
            let kept = line.chars().take(MAX_CHARS - CUT_MARK.len());
            line = kept.chain(CUT_MARK.chars()).collect::<String>().into();
        }
        if !line.trim_start().is_empty() {
            sink.line(SplitLine { text: &line, was_cut });
        }
        self.unfinished.truncate(cursor);
    }

    /// The line is about to be drawn over, and may go on being so for hours.
    fn show_frame_if_due(&mut self, sink: &mut impl Sink) {
        let now = sink.now();
        let due = *self.frame_due.get_or_insert(now + BETWEEN_FRAMES);
        // Some programs wipe the line between frames.
        if now >= due && !self.unfinished.trim_ascii().is_empty() {
            self.frame_due = Some(now + BETWEEN_FRAMES);
            self.show(sink);
        }
    }

    fn move_back(&mut self, characters: u8, sink: &mut impl Sink) {
        if self.passed.is_empty() {
            self.show_frame_if_due(sink);
        }
        for _ in 0..characters {
            let start = self.unfinished.iter().rposition(|&byte| begins_character(byte));
            self.passed.extend(self.unfinished.drain(start.unwrap_or(0)..).rev());
        }
    }

    fn append(&mut self, text: &[u8], sink: &mut impl Sink) {
        if !text.is_empty() && std::mem::take(&mut self.redrawing) {
            self.show_frame_if_due(sink);
            self.unfinished.clear();
            self.passed.clear();
        }
        if !self.passed.is_empty() {
            for _ in text.iter().filter(|&&byte| begins_character(byte)) {
                self.passed.pop();
                while self.passed.pop_if(|byte| !begins_character(*byte)).is_some() {}
            }
        }
        let room = MAX_BYTES.saturating_sub(self.unfinished.len() + self.passed.len());
        self.unfinished.extend_from_slice(&text[..text.len().min(room)]);
    }
}

fn begins_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}
