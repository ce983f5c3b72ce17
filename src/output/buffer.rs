//! Holds lines until Core has them. Each run has a lock of its own, and all share one limit.
//!
//! A line is written to its run's inbox, moves to the outbox when a beat is about to carry it, and
//! leaves that when Core has answered.

use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::lines::{SplitLine, Splitter};
use super::queue::{Line, LineQueue};
use super::unfinished::{ContinuedBy, UnfinishedLines};
use crate::log::HiddenTokens;
use crate::sync::lock;
use crate::wire::request::{Stream, unix_ms_now};

/// The most that all lines together may cost. A line costs a little more than its length in bytes.
pub(super) const CAPACITY: usize = 8 * 1024 * 1024;
pub(super) const BUFFER_WAS_FULL: &str = "the output buffer was full";
/// A full buffer frees this much more than it must, so that a flood does not evict at every line.
const EVICTION_MARGIN: usize = 64 * 1024;
/// Output counts as backed up once its lines cost this much.
const BACKLOG_THRESHOLD: usize = 256 * 1024;
/// A long write is taken in chunks, so that it cannot overshoot the capacity by much.
const WRITE_CHUNK: usize = 16 * 1024;

/// The counts of lines that the worker's status shows.
#[derive(Default)]
pub struct Counters {
    pub lines_sent: AtomicU64,
    pub lines_queued: AtomicU64,
    pub lines_dropped: AtomicU64,
    pub lines_cut: AtomicU64,
}

/// The output of all of one worker's runs.
pub struct Buffer {
    pub counters: Counters,
    pub(super) total_cost: AtomicUsize,
    /// These are in the order of their turns. This lock is taken before any run's.
    pub(super) runs_with_lines: Mutex<VecDeque<Arc<RunOutput>>>,
    pub hidden_tokens: Arc<HiddenTokens>,
    on_backlog: Box<dyn Fn() + Send + Sync>,
}

impl Buffer {
    /// `on_backlog` is called, on a writer's thread, each time that output becomes backed up.
    pub fn new(
        hidden_tokens: Arc<HiddenTokens>,
        on_backlog: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self {
            counters: Counters::default(),
            total_cost: AtomicUsize::default(),
            runs_with_lines: Mutex::default(),
            hidden_tokens,
            on_backlog: Box::new(on_backlog),
        }
    }

    pub fn write(&self, run: &Arc<RunOutput>, stream: Stream, bytes: &[u8]) {
        self.write_continued_by(run, stream, bytes, ContinuedBy::AnyThread);
    }

    pub fn write_continued_by(
        &self,
        run: &Arc<RunOutput>,
        stream: Stream,
        bytes: &[u8],
        continued_by: ContinuedBy,
    ) {
        for chunk in bytes.chunks(WRITE_CHUNK) {
            self.add_lines(run, stream, |lines, mut emit| {
                lines.feed(chunk, continued_by, &mut emit)
            });
        }
    }

    /// Like `write`, for a source such as a pipe, whose unfinished line must not mix with others.
    pub fn write_with_splitter(
        &self,
        run: &Arc<RunOutput>,
        stream: Stream,
        splitter: &mut Splitter,
        bytes: &[u8],
    ) {
        for chunk in bytes.chunks(WRITE_CHUNK) {
            self.add_lines(run, stream, |_, mut emit| splitter.feed(chunk, &mut emit));
        }
    }

    /// Queues the run's unfinished lines, as if each stream had got a newline.
    pub fn finish_lines(&self, run: &Arc<RunOutput>) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            self.add_lines(run, stream, |splitter, mut emit| {
                std::mem::take(splitter).finish(&mut emit)
            });
        }
    }

    /// Queues the lines that `split` emits. It is given the run's unfinished lines of the stream.
    fn add_lines(
        &self,
        run: &Arc<RunOutput>,
        stream: Stream,
        split: impl FnOnce(&mut UnfinishedLines, &mut dyn FnMut(SplitLine)),
    ) {
        let mut guard = lock(&run.inbox);
        let inbox = &mut *guard;
        let inbox_cost_before = inbox.lines.cost();
        let mut added_lines = 0;
        let mut unix_ms = None;
        split(&mut inbox.splitters[stream as usize], &mut |line| {
            if line.was_cut {
                self.counters.lines_cut.fetch_add(1, Relaxed);
            }
            inbox.lines.push(line.text, *unix_ms.get_or_insert_with(unix_ms_now), stream);
            added_lines += 1;
        });
        if added_lines == 0 {
            return;
        }
        let added_cost = inbox.lines.cost() - inbox_cost_before;
        self.counters.lines_queued.fetch_add(added_lines, Relaxed);
        let total_before = self.total_cost.fetch_add(added_cost, Relaxed);
        let total_after = total_before + added_cost;
        let was_listed = std::mem::replace(&mut inbox.is_listed, true);
        drop(guard);

        if !was_listed {
            lock(&self.runs_with_lines).push_back(Arc::clone(run));
        }
        if total_after > CAPACITY {
            self.evict_excess();
        } else if total_before < BACKLOG_THRESHOLD && total_after >= BACKLOG_THRESHOLD {
            (self.on_backlog)();
        }
    }

    /// Drops the oldest lines of whichever runs hold most, so that quiet runs lose nothing.
    fn evict_excess(&self) {
        let runs = lock(&self.runs_with_lines);
        let excess = self.total_cost.load(Relaxed).saturating_sub(CAPACITY);
        if excess == 0 {
            // Another writer has made room while this one waited for the lock.
            return;
        }
        let cost_to_free = excess + EVICTION_MARGIN;
        let mut by_cost: BinaryHeap<(usize, usize)> = runs
            .iter()
            .enumerate()
            .map(|(index, run)| (lock(&run.inbox).lines.cost(), index))
            .collect();
        let mut freed_cost = 0;
        let mut dropped_lines = 0;
        while freed_cost < cost_to_free
            && let Some((largest_cost, index)) = by_cost.pop()
            && largest_cost > 0
        {
            let mut inbox = lock(&runs[index].inbox);
            let cost_before = inbox.lines.cost();
            // This run loses lines until enough is freed, or until it no longer holds most.
            let next_largest_cost = by_cost.peek().map_or(0, |&(cost, _)| cost);
            let cost_if_enough = cost_before.saturating_sub(cost_to_free - freed_cost);
            dropped_lines += inbox.evict_down_to(next_largest_cost.max(cost_if_enough));
            freed_cost += cost_before - inbox.lines.cost();
            by_cost.push((inbox.lines.cost(), index));
        }
        self.total_cost.fetch_sub(freed_cost, Relaxed);
        self.count_dropped(dropped_lines);
    }

    pub(super) fn count_dropped(&self, lines: u64) {
        self.counters.lines_queued.fetch_sub(lines, Relaxed);
        self.counters.lines_dropped.fetch_add(lines, Relaxed);
    }

    pub fn is_backed_up(&self) -> bool {
        self.total_cost.load(Relaxed) >= BACKLOG_THRESHOLD
    }

    pub fn has_lines(&self) -> bool {
        !lock(&self.runs_with_lines).is_empty()
    }
}

/// One run's output.
pub struct RunOutput {
    pub(super) process_name: Arc<str>,
    pub(super) run_id: i64,
    pub(super) inbox: Mutex<Inbox>,
    /// Only the heartbeat thread takes this lock, so encoding holds up no writer.
    pub(super) outbox: Mutex<Outbox>,
}

impl RunOutput {
    /// Its lines are numbered from the one after `sequence_base`.
    pub fn new(process_name: Arc<str>, run_id: i64, sequence_base: u64) -> Arc<Self> {
        let outbox = Outbox { last_sequence: sequence_base, ..Outbox::default() }.into();
        Arc::new(Self { process_name, run_id, inbox: Mutex::default(), outbox })
    }

    /// Whether any of its lines still wait for Core's confirmation.
    pub fn has_unconfirmed_lines(&self) -> bool {
        // Lines move from the inbox to the outbox, so this order misses none.
        let has_new_lines = !lock(&self.inbox).is_empty();
        has_new_lines || !lock(&self.outbox).lines.is_empty()
    }
}

/// Lines that no beat has carried yet.
#[derive(Clone, Default)]
pub(super) struct Inbox {
    /// There is one for each stream.
    pub splitters: [UnfinishedLines; 2],
    pub lines: LineQueue,
    /// So many lines were evicted from the front of `lines`, and no notice has said so yet.
    pub dropped: u64,
    pub last_dropped_ms: u64,
    /// The run is in `Buffer::runs_with_lines`, or a writer is about to put it there.
    pub is_listed: bool,
}

impl Inbox {
    pub fn is_empty(&self) -> bool {
        self.lines.cost() == 0 && self.dropped == 0
    }

    /// Drops the oldest line, and then more until the rest cost `cost` at most. Returns how many.
    fn evict_down_to(&mut self, cost: usize) -> u64 {
        let mut evicted = 0;
        while let Some(unix_ms) = self.lines.discard() {
            evicted += 1;
            self.last_dropped_ms = unix_ms;
            if self.lines.cost() <= cost {
                break;
            }
        }
        self.dropped += evicted;
        evicted
    }
}

/// Lines that have their sequence numbers. Core may already have them, so they are never evicted
/// or renumbered.
#[derive(Clone, Default)]
pub(super) struct Outbox {
    pub lines: VecDeque<Line>,
    /// This is the sequence number of the last line that has left the outbox.
    pub last_sequence: u64,
}
