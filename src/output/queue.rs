//! Lines in the order they were written, packed, so that writing one rarely allocates.

use std::collections::VecDeque;
use std::io::Read;

use crate::wire::request::Stream;

/// What a line counts for against the buffer's capacity, besides its text.
const OVERHEAD: usize = 32;
/// A line's time, its length and its stream.
const HEADER: usize = 8 + 4 + 1;

pub struct Line {
    pub text: Box<str>,
    pub unix_ms: u64,
    pub stream: Stream,
    /// The library's own note of dropped lines, not the run's output.
    pub is_notice: bool,
}

impl Line {
    pub fn notice(text: String, unix_ms: u64) -> Self {
        let text = format!("[Synapsys] {text}").into();
        Self { text, unix_ms, stream: Stream::Stderr, is_notice: true }
    }

    pub fn cost(&self) -> usize {
        self.text.len() + OVERHEAD
    }
}

/// Its memory stays close to its cost, however many lines have passed through it.
#[derive(Default)]
pub struct LineQueue {
    /// Each line's header and then its text, end to end.
    ring: VecDeque<u8>,
    cost: usize,
}

impl LineQueue {
    pub fn push(&mut self, text: &str, unix_ms: u64, stream: Stream) {
        let (held, needed) = (self.ring.len(), HEADER + text.len());
        if self.ring.capacity() - held < needed {
            self.ring.reserve_exact(needed + held / 4);
        }
        let mut header = [0; HEADER];
        header[..8].copy_from_slice(&unix_ms.to_ne_bytes());
        header[8..12].copy_from_slice(&(text.len() as u32).to_ne_bytes());
        header[12] = u8::from(stream == Stream::Stderr);
        self.ring.extend(&header);
        self.ring.extend(text.as_bytes());
        self.cost += text.len() + OVERHEAD;
    }

    pub fn pop(&mut self) -> Option<Line> {
        let (unix_ms, length, stream) = self.pop_header()?;
        let mut text = vec![0; length];
        self.ring.read_exact(&mut text).ok()?;
        self.release_spare();
        Some(Line { text: String::from_utf8(text).ok()?.into(), unix_ms, stream, is_notice: false })
    }

    /// Drops the oldest line, and returns its time.
    pub fn discard(&mut self) -> Option<u64> {
        let (unix_ms, length, _) = self.pop_header()?;
        self.ring.drain(..length);
        self.release_spare();
        Some(unix_ms)
    }

    fn pop_header(&mut self) -> Option<(u64, usize, Stream)> {
        let mut header = [0; HEADER];
        self.ring.read_exact(&mut header).ok()?;
        let [time @ .., a, b, c, d, is_stderr] = header;
        let length = u32::from_ne_bytes([a, b, c, d]) as usize;
        self.cost -= length + OVERHEAD;
        let stream = if is_stderr == 1 { Stream::Stderr } else { Stream::Stdout };
        Some((u64::from_ne_bytes(time), length, stream))
    }

    fn release_spare(&mut self) {
        let held = self.ring.len();
        if self.ring.capacity() > held + held / 2 {
            self.ring.shrink_to(held + held / 8);
        }
    }

    /// Zero only when it is empty.
    pub fn cost(&self) -> usize {
        self.cost
    }

    #[cfg(test)]
    pub fn memory(&self) -> usize {
        self.ring.capacity()
    }
}
