//! Splits a stream of bytes into the lines that a terminal would end up showing.

use std::time::{Duration, Instant};

/// A line with more characters than this is cut.
pub const MAX_CHARS: usize = 16_000;
/// This ends a line that was cut, and counts towards `MAX_CHARS`.
pub const CUT_MARK: &str = "... [cut]";
/// The most bytes that are held of one line. They always make more than `MAX_CHARS` characters, so
/// a line that must be cut can be told from one that fits exactly.
const MAX_BYTES: usize = 4 * (MAX_CHARS + 1);
/// A splitter keeps this much memory from one line to the next, and frees the rest.
const RETAINED_CAPACITY: usize = 512;
/// A line that keeps being redrawn, such as a progress bar, is emitted this often. Each of its
/// states is called a frame.
const FRAME_INTERVAL: Duration = Duration::from_secs(10);
const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
const BACKSPACE: u8 = 0x08;

/// Where the stream is within an ECMA-48 escape sequence. Unlike a terminal's parser, this one
/// lets a newline end any sequence, so that a stray ESC cannot swallow the lines after it.
#[derive(Clone, Copy, Default, PartialEq)]
enum EscapeState {
    #[default]
    Outside,
    /// The last byte was ESC.
    AfterEsc,
    /// One of the bytes 0x20 to 0x2f has come, as in `ESC ( B`, and the final byte has not.
    Intermediate,
    /// `ESC [` has begun a colour or a cursor movement. This holds the number read so far.
    Control(u8),
    /// `ESC ]` or the like has begun a string, such as a window's title or a link.
    Text,
}

impl EscapeState {
    /// Returns the next state, or `None` if the byte cannot be part of the sequence.
    fn after(self, byte: u8) -> Option<Self> {
        match (self, byte) {
            (_, b'\n' | b'\r' | ESC) => None,
            (Self::Control(number), b'0'..=b'9') => {
                Some(Self::Control(number.saturating_mul(10).saturating_add(byte - b'0')))
            }
            (Self::AfterEsc, b'[') | (Self::Control(_), 0x20..=0x3f) => Some(Self::Control(0)),
            (Self::Text, BEL) => Some(Self::Outside),
            (Self::AfterEsc, b']' | b'P' | b'X' | b'^' | b'_') | (Self::Text, _) => {
                Some(Self::Text)
            }
            (_, 0x20..=0x2f) => Some(Self::Intermediate),
            (_, 0x30..=0x7e) => Some(Self::Outside),
            _ => None,
        }
    }
}

/// A line that a splitter has emitted. It is not blank, and has no newline.
pub struct SplitLine<'a> {
    pub text: &'a str,
    pub was_cut: bool,
}

/// Where a splitter's lines go.
pub trait LineSink {
    fn line(&mut self, line: SplitLine);

    /// The splitter asks this only while a line is being redrawn. Tests supply their own clock.
    fn now(&self) -> Instant {
        Instant::now()
    }
}

impl<F: FnMut(SplitLine)> LineSink for F {
    fn line(&mut self, line: SplitLine) {
        self(line);
    }
}

/// Holds one stream's unfinished line. It stays as bytes until it is emitted, so a character that
/// is divided between two writes arrives whole.
#[derive(Clone, Default)]
pub struct Splitter {
    before_cursor: Vec<u8>,
    /// These are the bytes that the cursor has moved back over, in reverse order.
    after_cursor: Vec<u8>,
    escape: EscapeState,
    /// A `\r` was seen, so more text replaces the line, while a `\n` keeps it.
    is_redrawing: bool,
    /// When the next frame of a line that keeps being redrawn is to be emitted.
    frame_due: Option<Instant>,
}

impl Splitter {
    /// Emits each line that `bytes` completes. Blank lines are left out, because Core discards them.
    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut impl LineSink) {
        while let Some((&first, rest)) = bytes.split_first() {
            if self.escape != EscapeState::Outside && self.continue_escape(first, sink) {
                bytes = rest;
                continue;
            }
            let end = memchr::memchr3(b'\n', b'\r', ESC, bytes).unwrap_or(bytes.len());
            let mut text = &bytes[..end];
            while let Some(at) = memchr::memchr(BACKSPACE, text) {
                self.write_at_cursor(&text[..at], sink);
                self.move_back(1, sink);
                text = &text[at + 1..];
            }
            self.write_at_cursor(text, sink);
            match bytes.get(end) {
                Some(b'\n') => self.finish(sink),
                Some(b'\r') => self.is_redrawing = true,
                Some(_) => self.escape = EscapeState::AfterEsc,
                None => return,
            }
            bytes = &bytes[end + 1..];
        }
    }

    /// Returns whether the byte belongs to the sequence.
    fn continue_escape(&mut self, byte: u8, sink: &mut impl LineSink) -> bool {
        // `G` moves to a column, `D` moves left, and `K` erases the rest of the line.
        match (self.escape, byte) {
            (EscapeState::Control(0 | 1), b'G') => self.is_redrawing = true,
            (EscapeState::Control(count), b'D') => self.move_back(count.max(1), sink),
            (EscapeState::Control(_), b'K') => self.after_cursor.clear(),
            _ => {}
        }
        let next = self.escape.after(byte);
        self.escape = next.unwrap_or_default();
        next.is_some()
    }

    pub fn is_within_a_line(&self) -> bool {
        !self.before_cursor.is_empty()
            || !self.after_cursor.is_empty()
            || self.escape != EscapeState::Outside
    }

    /// Ends the line, as a newline would.
    pub fn finish(&mut self, sink: &mut impl LineSink) {
        self.emit_line(sink);
        let mut reused = std::mem::take(&mut self.before_cursor);
        reused.clear();
        reused.shrink_to(RETAINED_CAPACITY);
        *self = Self { before_cursor: reused, ..Self::default() };
    }

    /// Emits the whole line as it stands, and leaves it and the cursor as they were.
    fn emit_line(&mut self, sink: &mut impl LineSink) {
        let cursor = self.before_cursor.len();
        self.before_cursor.extend(self.after_cursor.iter().rev());
        let whole = String::from_utf8_lossy(&self.before_cursor);
        let cut = cut_if_too_long(&whole);
        let text = cut.as_deref().unwrap_or(&whole);
        if !text.trim_start().is_empty() {
            sink.line(SplitLine { text, was_cut: cut.is_some() });
        }
        self.before_cursor.truncate(cursor);
    }

    /// Call this before the line is drawn over. That may go on for hours without a newline, and Core
    /// would otherwise see nothing meanwhile.
    fn emit_frame_if_due(&mut self, sink: &mut impl LineSink) {
        let now = sink.now();
        let due = *self.frame_due.get_or_insert(now + FRAME_INTERVAL);
        // Some programs wipe the line between frames.
        if now >= due && !self.before_cursor.trim_ascii().is_empty() {
            self.frame_due = Some(now + FRAME_INTERVAL);
            self.emit_line(sink);
        }
    }

    fn move_back(&mut self, characters: u8, sink: &mut impl LineSink) {
        if self.after_cursor.is_empty() {
            self.emit_frame_if_due(sink);
        }
        for _ in 0..characters {
            let start = self.before_cursor.iter().rposition(|&byte| begins_character(byte));
            self.after_cursor.extend(self.before_cursor.drain(start.unwrap_or(0)..).rev());
        }
    }

    /// Writes `text` at the cursor, over any characters that are there.
    fn write_at_cursor(&mut self, text: &[u8], sink: &mut impl LineSink) {
        if self.is_redrawing && !text.is_empty() {
            self.is_redrawing = false;
            self.emit_frame_if_due(sink);
            self.before_cursor.clear();
            self.after_cursor.clear();
        }
        if !self.after_cursor.is_empty() {
            for _ in text.iter().filter(|&&byte| begins_character(byte)) {
                self.erase_character_at_cursor();
            }
        }
        let room = MAX_BYTES.saturating_sub(self.before_cursor.len() + self.after_cursor.len());
        self.before_cursor.extend_from_slice(&text[..text.len().min(room)]);
    }

    fn erase_character_at_cursor(&mut self) {
        self.after_cursor.pop();
        while self.after_cursor.last().is_some_and(|&byte| !begins_character(byte)) {
            self.after_cursor.pop();
        }
    }
}

/// Returns text that a splitter will not redraw, so that all of its words arrive. A `\r` becomes a
/// line break. Backspaces and escape sequences go, and leave no gap that would hide a token from
/// the mask.
pub fn plain_text(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace(char::from(BACKSPACE), "");
    let mut pieces = text.split(char::from(ESC)).peekable();
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    while let Some(piece) = pieces.next() {
        let is_terminator_next = pieces.peek().is_some_and(|next| next.starts_with('\\'));
        plain.push_str(&piece[escape_length(piece, is_terminator_next)..]);
    }
    plain
}

/// Returns how much of the text between one ESC and the next is the rest of a sequence. A sequence
/// that never ends counts as a stray ESC, since what follows that may be words.
fn escape_length(text: &str, is_terminator_next: bool) -> usize {
    if text.starts_with(' ') {
        // The few sequences that begin so are not in use, and would take a word's first letter.
        return 0;
    }
    let mut state = EscapeState::AfterEsc;
    for (at, byte) in text.bytes().enumerate() {
        match state.after(byte) {
            Some(EscapeState::Outside) => return at + 1,
            Some(next) => state = next,
            None => return 0,
        }
    }
    if state == EscapeState::Text && is_terminator_next { text.len() } else { 0 }
}

/// Returns the start of the line and `CUT_MARK`, if it has more than `MAX_CHARS` characters.
pub fn cut_if_too_long(line: &str) -> Option<String> {
    let is_too_long = line.len() > MAX_CHARS && line.chars().count() > MAX_CHARS;
    let kept = line.chars().take(MAX_CHARS - CUT_MARK.len());
    is_too_long.then(|| kept.chain(CUT_MARK.chars()).collect())
}

/// In UTF-8, every byte of a character but its first has the form `10xxxxxx`.
fn begins_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}
