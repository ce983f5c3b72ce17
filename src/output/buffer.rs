//! Holds lines until Core has them. Each run has a lock of its own, and all share one limit.

use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::lines::{SplitLine, Splitter};
use super::queue::{Line, LineQueue};
use crate::sync::lock;
use crate::wire::request::{Stream, unix_ms_now};

pub(super) const CAPACITY: usize = 8 * 1024 * 1024;
/// Freed at once when the buffer is full, so that a flood does not pay for eviction per line.
const HEADROOM: usize = 64 * 1024;
/// Output counts as backed up from here on.
const BACKLOG: usize = 256 * 1024;
/// A long write is taken in pieces, so that it cannot overshoot the capacity by much.
const PIECE: usize = 16 * 1024;

#[derive(Default)]
pub struct Counters {
    pub lines_sent: AtomicU64,
    pub lines_queued: AtomicU64,
    pub lines_dropped: AtomicU64,
    pub lines_cut: AtomicU64,
}

/// One worker's output.
pub struct Buffer {
    pub counters: Counters,
    pub(super) used: AtomicUsize,
    /// The runs that have lines for Core. Taken before any run's lock.
    pub(super) waiting: Mutex<VecDeque<Arc<RunOutput>>>,
    on_backlog: Box<dyn Fn() + Send + Sync>,
}

impl Buffer {
    pub fn new(on_backlog: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            counters: Counters::default(),
            used: AtomicUsize::default(),
            waiting: Mutex::default(),
            on_backlog: Box::new(on_backlog),
        }
    }

    pub fn write(&self, run: &Arc<RunOutput>, stream: Stream, bytes: &[u8]) {
        for piece in bytes.chunks(PIECE) {
            self.add(run, stream, |own, mut emit| own.feed(piece, &mut emit));
        }
    }

    /// Like `write`, for a source such as a pipe, whose unfinished line must not mix with others.
    pub fn write_apart(
        &self,
        run: &Arc<RunOutput>,
        stream: Stream,
        splitter: &mut Splitter,
        bytes: &[u8],
    ) {
        for piece in bytes.chunks(PIECE) {
            self.add(run, stream, |_, mut emit| splitter.feed(piece, &mut emit));
        }
    }

    pub fn finish_lines(&self, run: &Arc<RunOutput>) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            self.add(run, stream, |own, mut emit| std::mem::take(own).finish(&mut emit));
        }
    }

    fn add(
        &self,
        run: &Arc<RunOutput>,
        stream: Stream,
        split: impl FnOnce(&mut Splitter, &mut dyn FnMut(SplitLine)),
    ) {
        let mut guard = lock(&run.queue);
        let queue = &mut *guard;
        let (cost_before, mut lines, mut now) = (queue.lines.cost(), 0, None);
        split(&mut queue.splitters[stream as usize], &mut |split| {
            if split.was_cut {
                self.counters.lines_cut.fetch_add(1, Relaxed);
            }
            queue.lines.push(split.text, *now.get_or_insert_with(unix_ms_now), stream);
            lines += 1;
        });
        if lines == 0 {
            return;
        }
        let cost = queue.lines.cost() - cost_before;
        self.counters.lines_queued.fetch_add(lines, Relaxed);
        let before = self.used.fetch_add(cost, Relaxed);
        let was_waiting = std::mem::replace(&mut queue.is_waiting, true);
        drop(guard);

        if !was_waiting {
            lock(&self.waiting).push_back(Arc::clone(run));
        }
        if before + cost > CAPACITY {
            self.make_room();
        } else if before < BACKLOG && before + cost >= BACKLOG {
            (self.on_backlog)();
        }
    }

    /// Takes the oldest lines of whichever run holds most, so quiet runs lose nothing.
    fn make_room(&self) {
        let waiting = lock(&self.waiting);
        let Some(excess @ 1..) = self.used.load(Relaxed).checked_sub(CAPACITY) else { return };
        let costs = waiting.iter().map(|run| lock(&run.queue).lines.cost());
        let mut largest: BinaryHeap<(usize, usize)> = costs.zip(0..).collect();
        let (mut freed, mut lines) = (0, 0);
        while freed < excess + HEADROOM
            && let Some((1.., index)) = largest.pop()
        {
            let mut queue = lock(&waiting[index].queue);
            let before = queue.lines.cost();
            let next_largest = largest.peek().map_or(0, |&(cost, _)| cost);
            let level = next_largest.max(before.saturating_sub(excess + HEADROOM - freed));
            while let Some(unix_ms) = queue.lines.discard() {
                (queue.dropped, queue.last_dropped_ms) = (queue.dropped + 1, unix_ms);
                lines += 1;
                if queue.lines.cost() <= level {
                    break;
                }
            }
            freed += before - queue.lines.cost();
            largest.push((queue.lines.cost(), index));
        }
        self.used.fetch_sub(freed, Relaxed);
        self.count_dropped(lines);
    }

    pub(super) fn count_dropped(&self, lines: u64) {
        self.counters.lines_queued.fetch_sub(lines, Relaxed);
        self.counters.lines_dropped.fetch_add(lines, Relaxed);
    }

    pub fn is_backed_up(&self) -> bool {
        self.used.load(Relaxed) >= BACKLOG
    }

    pub fn has_lines(&self) -> bool {
        !lock(&self.waiting).is_empty()
    }
}

/// One run's output.
pub struct RunOutput {
    pub(super) process_name: Arc<str>,
    pub(super) run_id: i64,
    pub(super) queue: Mutex<Queue>,
    /// Only the heartbeat thread takes this lock, so encoding holds up no writer.
    pub(super) outbox: Mutex<Outbox>,
}

impl RunOutput {
    /// Its lines are numbered from the one after `sequence_base`.
    pub fn new(process_name: Arc<str>, run_id: i64, sequence_base: u64) -> Arc<Self> {
        let outbox = Outbox { delivered: sequence_base, ..Outbox::default() }.into();
        Arc::new(Self { process_name, run_id, queue: Mutex::default(), outbox })
    }
}

/// Lines that no beat has carried yet.
#[derive(Default)]
pub(super) struct Queue {
    splitters: [Splitter; 2],
    pub lines: LineQueue,
    /// Evicted from just before `lines`, and not yet reported.
    pub dropped: u64,
    pub last_dropped_ms: u64,
    pub is_waiting: bool,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.lines.cost() == 0 && self.dropped == 0
    }
}

/// Lines that have their sequence numbers. Core may already have them, so they are never evicted
/// or renumbered.
#[derive(Default)]
pub(super) struct Outbox {
    pub lines: VecDeque<Line>,
    /// The sequence number of the line before `lines`.
    pub delivered: u64,
}
