//! Lines in the order they were written, packed, so that writing one rarely allocates.

use std::collections::VecDeque;

use crate::wire::request::Stream;

/// What a line counts for against the buffer's capacity, besides its text.
const OVERHEAD: usize = 32;
const LARGEST_BLOCK: usize = 64 * 1024;

pub struct Line<Text = Box<str>> {
    pub text: Text,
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

#[derive(Default)]
pub struct LineQueue {
    /// Each with the length of its text.
    lines: VecDeque<Line<u32>>,
    /// The texts, end to end. None spans two blocks.
    blocks: VecDeque<String>,
    /// Where the first line's text begins, in the first block.
    start: usize,
    cost: usize,
}

impl LineQueue {
    /// `text` is not empty.
    pub fn push(&mut self, text: &str, unix_ms: u64, stream: Stream) {
        match self.blocks.back_mut().filter(|block| block.capacity() - block.len() >= text.len()) {
            Some(block) => block.push_str(text),
            None => {
                // Blocks grow with the backlog, so that a quiet run holds next to nothing.
                let mut block = String::with_capacity(self.cost.min(LARGEST_BLOCK).max(text.len()));
                block.push_str(text);
                if let Some(full) = self.blocks.back_mut() {
                    full.shrink_to_fit();
                }
                self.blocks.push_back(block);
            }
        }
        self.lines.push_back(Line { text: text.len() as u32, unix_ms, stream, is_notice: false });
        self.cost += text.len() + OVERHEAD;
    }

    pub fn pop(&mut self) -> Option<Line> {
        let Line { text: length, unix_ms, stream, is_notice } = self.lines.pop_front()?;
        let (block, end) = (&self.blocks[0], self.start + length as usize);
        let line = Line { text: block[self.start..end].into(), unix_ms, stream, is_notice };
        self.start = if end < block.len() { end } else { 0 };
        if self.start == 0 {
            self.blocks.pop_front();
        }
        if self.lines.capacity() > 64.max(4 * self.lines.len()) {
            self.lines.shrink_to(2 * self.lines.len());
        }
        self.cost -= line.cost();
        Some(line)
    }

    /// Zero only when it is empty.
    pub fn cost(&self) -> usize {
        self.cost
    }
}
