//! Holds the unfinished lines of one stream of a run.
//!
//! `printf` and C++'s `<<` write a line in pieces, so threads' lines must be kept apart. A task or a
//! goroutine may change threads within a line, so its pieces must not be.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::lines::{LineSink, Splitter};

/// Threads that exit in the middle of a line must not add up, so beyond this the oldest's is ended.
const MOST_SET_ASIDE: usize = 1024;

/// Who may go on with a line that a write leaves unfinished.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ContinuedBy {
    #[default]
    AnyThread,
    SameThread,
}

#[derive(Clone, Default)]
pub struct UnfinishedLines {
    latest: Splitter,
    latest_thread: u64,
    latest_continued_by: ContinuedBy,
    /// Other threads' lines, by the thread's number.
    set_aside: BTreeMap<u64, Splitter>,
}

impl UnfinishedLines {
    pub fn feed(&mut self, bytes: &[u8], continued_by: ContinuedBy, sink: &mut impl LineSink) {
        let thread = thread_number();
        if thread != self.latest_thread {
            let own = self.set_aside.remove(&thread);
            let is_shared = continued_by == ContinuedBy::AnyThread
                && self.latest_continued_by == ContinuedBy::AnyThread;
            if own.is_some() || !is_shared {
                self.replace_latest(own.unwrap_or_default(), sink);
            }
        }
        (self.latest_thread, self.latest_continued_by) = (thread, continued_by);
        self.latest.feed(bytes, sink);
    }

    /// Ends every line, as a newline would.
    pub fn finish(self, sink: &mut impl LineSink) {
        for mut line in self.set_aside.into_values().chain([self.latest]) {
            line.finish(sink);
        }
    }

    fn replace_latest(&mut self, next: Splitter, sink: &mut impl LineSink) {
        let previous = mem::replace(&mut self.latest, next);
        if previous.is_within_a_line() {
            self.set_aside.insert(self.latest_thread, previous);
        }
        if self.set_aside.len() > MOST_SET_ASIDE
            && let Some((_, mut oldest)) = self.set_aside.pop_first()
        {
            oldest.finish(sink);
        }
    }
}

/// Unlike the system's id, it is never given to another thread.
fn thread_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static NUMBER: u64 = NEXT.fetch_add(1, Relaxed));
    NUMBER.with(|number| *number)
}
