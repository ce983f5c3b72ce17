//! A queue of lines that are packed into one ring of bytes, so that adding one rarely allocates.

use std::collections::VecDeque;
use std::io::Read;

use crate::wire::request::Stream;

/// A line's cost is what it counts for against the buffer's capacity: its text's length, and this.
const COST_PER_LINE: usize = 32;
/// A line's header holds its time, the length of its text, and its stream.
const HEADER_BYTES: usize = 8 + 4 + 1;

#[derive(Clone)]
pub struct Line {
    pub text: Box<str>,
    pub unix_ms: u64,
    pub stream: Stream,
    /// It is the library's own note that lines were dropped, and so is not counted as output.
    pub is_notice: bool,
}

impl Line {
    pub fn notice(text: &str, unix_ms: u64) -> Self {
        let text = format!("[Synapsys] {text}").into();
        Self { text, unix_ms, stream: Stream::Stderr, is_notice: true }
    }

    /// The notice that so many lines are missing.
    pub fn notice_of_dropped(count: u64, why: &str, unix_ms: u64) -> Self {
        let lines = if count == 1 { "line" } else { "lines" };
        Self::notice(&format!("{count} {lines} dropped: {why}"), unix_ms)
    }

    pub fn cost(&self) -> usize {
        self.text.len() + COST_PER_LINE
    }
}

/// Its memory stays close to its cost, however many lines have passed through it.
#[derive(Clone, Default)]
pub struct LineQueue {
    /// This holds each line's header and then its text, oldest first.
    ring: VecDeque<u8>,
    cost: usize,
}

impl LineQueue {
    pub fn push(&mut self, text: &str, unix_ms: u64, stream: Stream) {
        let held = self.ring.len();
        let needed = HEADER_BYTES + text.len();
        if self.ring.capacity() - held < needed {
            // The default growth doubles, which would take far more memory than the cost says.
            self.ring.reserve_exact(needed + held / 4);
        }
        let mut header = [0; HEADER_BYTES];
        header[..8].copy_from_slice(&unix_ms.to_ne_bytes());
        header[8..12].copy_from_slice(&(text.len() as u32).to_ne_bytes());
        header[12] = u8::from(stream == Stream::Stderr);
        self.ring.extend(&header);
        self.ring.extend(text.as_bytes());
        self.cost += text.len() + COST_PER_LINE;
    }

    pub fn pop(&mut self) -> Option<Line> {
        let (unix_ms, length, stream) = self.pop_header()?;
        let mut text = vec![0; length];
        self.ring.read_exact(&mut text).ok()?;
        self.free_spare_memory();
        Some(Line { text: String::from_utf8(text).ok()?.into(), unix_ms, stream, is_notice: false })
    }

    /// Drops the oldest line, and returns its time.
    pub fn discard(&mut self) -> Option<u64> {
        let (unix_ms, length, _) = self.pop_header()?;
        self.ring.drain(..length);
        self.free_spare_memory();
        Some(unix_ms)
    }

    fn pop_header(&mut self) -> Option<(u64, usize, Stream)> {
        let mut header = [0; HEADER_BYTES];
        self.ring.read_exact(&mut header).ok()?;
        let unix_ms = u64::from_ne_bytes(header[..8].try_into().ok()?);
        let length = u32::from_ne_bytes(header[8..12].try_into().ok()?) as usize;
        self.cost -= length + COST_PER_LINE;
        let stream = if header[12] == 1 { Stream::Stderr } else { Stream::Stdout };
        Some((unix_ms, length, stream))
    }

    fn free_spare_memory(&mut self) {
        let held = self.ring.len();
        if self.ring.capacity() > held + held / 2 {
            // Shrinking in place would leave each run's few lines at the head of a large gap. The
            // next run's ring would not quite fit that gap, and the heap would grow instead.
            let mut smaller = VecDeque::with_capacity(held + held / 8);
            smaller.append(&mut self.ring);
            self.ring = smaller;
        }
    }

    /// Returns the sum of its lines' costs, which is zero only when it is empty.
    pub fn cost(&self) -> usize {
        self.cost
    }

    #[cfg(test)]
    pub fn memory(&self) -> usize {
        self.ring.capacity()
    }
}
