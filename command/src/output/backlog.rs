//! The text that waits to be written to the command's own stdout or stderr.
//!
//! Many pipes share one stream. A line may come in pieces, and stays one line as long as no other
//! pipe has something to say meanwhile.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};

const MAX_BYTES: usize = 4 * 1024 * 1024;

/// One origin of text, such as a job's pipe.
pub struct Source {
    id: u64,
    /// This goes before each line.
    prefix: String,
}

impl Source {
    pub fn new(prefix: String) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), prefix }
    }
}

#[derive(Default)]
pub struct Backlog {
    queued: Vec<u8>,
    /// The id of the source whose line was begun last, if that line has not ended.
    open_line: Option<u64>,
    /// This many lines were dropped since the last line that said so.
    dropped_lines: usize,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.queued.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.queued.len() > MAX_BYTES
    }

    pub fn add(&mut self, source: &Source, text: &[u8]) {
        for piece in text.split_inclusive(|&byte| byte == b'\n') {
            if self.open_line != Some(source.id) {
                self.end_open_line();
                self.queued.extend_from_slice(source.prefix.as_bytes());
            }
            self.queued.extend_from_slice(piece);
            self.open_line = (!piece.ends_with(b"\n")).then_some(source.id);
        }
    }

    /// Counts the lines that end in `text`, which there is no room for.
    pub fn count_as_dropped(&mut self, text: &[u8]) {
        // A line that only loses a piece counts too, or its loss would pass unseen.
        self.dropped_lines += count_lines(text).max(1);
    }

    /// Ends the source's line, if it is unfinished.
    pub fn end_line_of(&mut self, source: &Source) {
        if self.open_line == Some(source.id) {
            self.end_open_line();
        }
    }

    /// Returns all that is queued, and then a line that says what was dropped after it.
    pub fn take(&mut self) -> Vec<u8> {
        let dropped = std::mem::take(&mut self.dropped_lines);
        if dropped > 0 {
            self.end_open_line();
            let _ = writeln!(
                self.queued,
                "[Synapsys] {dropped} lines were dropped here: they were not read in time"
            );
        }
        std::mem::take(&mut self.queued)
    }

    /// Returns the number of lines that are lost if nothing more is taken.
    pub fn lines_not_taken(&self) -> usize {
        self.dropped_lines + count_lines(&self.queued)
    }

    fn end_open_line(&mut self) {
        if self.open_line.take().is_some() {
            self.queued.push(b'\n');
        }
    }
}

pub fn count_lines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_in_pieces_stays_one_line_until_another_source_speaks() {
        let (a, b) = (Source::new("a: ".into()), Source::new(String::new()));
        let mut backlog = Backlog::default();
        backlog.add(&a, b"1\n2");
        assert_eq!(backlog.take(), b"a: 1\na: 2");
        backlog.end_line_of(&b);
        backlog.add(&a, b"3\n\n4");
        backlog.add(&b, b"{}\n");
        backlog.add(&a, b"5");
        backlog.end_line_of(&a);
        backlog.end_line_of(&a);
        assert_eq!(backlog.take(), b"3\na: \na: 4\n{}\na: 5\n");
    }

    #[test]
    fn the_notice_of_dropped_lines_has_a_line_of_its_own() {
        let mut backlog = Backlog::default();
        backlog.add(&Source::new("a: ".into()), b"0\n1");
        backlog.count_as_dropped(b"2\n3\n");
        assert_eq!(backlog.lines_not_taken(), 3);
        assert!(backlog.take().starts_with(b"a: 0\na: 1\n[Synapsys] 2 lines were dropped"));
        assert_eq!(backlog.lines_not_taken(), 0);
    }
}
