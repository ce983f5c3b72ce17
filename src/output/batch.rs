//! Chooses and encodes the lines of one beat, and settles them afterwards.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::buffer::{Buffer, Outbox, RunOutput};
use super::queue::Line;
use crate::sync::lock;
use crate::wire::request::{LogLine, Stream};

/// Lines leave a run's queue this many bytes at a time, to keep its lock free for its writers.
const HANDFUL: usize = 4 * 1024;

struct Share {
    run: Arc<RunOutput>,
    /// How many lines of the run's outbox are in the batch.
    lines: usize,
}

#[derive(Default)]
pub struct Batch {
    pub encoded: Vec<u8>,
    pub lines: usize,
    /// Lines were left behind for lack of room.
    pub is_full: bool,
    shares: Vec<Share>,
}

impl Batch {
    /// Gives each run an equal part of `limit` bytes, and what it leaves to the others. A first
    /// line is taken whatever its size.
    pub fn gather(buffer: &Buffer, limit: usize) -> Self {
        let mut batch = Self::over(lock(&buffer.waiting).iter());
        let mut hungry: Vec<usize> = (0..batch.shares.len()).collect();
        while !hungry.is_empty() && !batch.is_full {
            let part = limit.saturating_sub(batch.encoded.len()) / hungry.len();
            hungry.retain(|&index| {
                let enough = batch.encoded.len() + part;
                while !batch.is_full && batch.take_line(buffer, index, part, limit) {
                    if batch.encoded.len() >= enough {
                        return true;
                    }
                }
                false
            });
        }
        batch
    }

    /// Empties the buffer, as if Core had taken everything.
    pub fn take_all(buffer: &Buffer) -> Vec<(Stream, String)> {
        let (batch, mut lines) = (Self::gather(buffer, usize::MAX), Vec::new());
        for share in &batch.shares {
            let outbox = lock(&share.run.outbox);
            let taken = outbox.lines.iter().take(share.lines);
            lines.extend(taken.map(|line| (line.stream, line.text.to_string())));
        }
        batch.delivered(buffer);
        lines
    }

    /// Moves the first `limit` bytes of a batch that failed, or its first line, to a new one.
    pub fn split_front(&mut self, buffer: &Buffer, limit: usize) -> Self {
        self.shares.retain(|share| share.lines > 0);
        let mut front = Self::over(self.shares.iter().map(|share| &share.run));
        for (index, share) in self.shares.iter_mut().enumerate() {
            while share.lines > 0 && !front.is_full && front.take_line(buffer, index, 0, limit) {
                share.lines -= 1;
            }
        }
        self.lines -= front.lines;
        front
    }

    fn over<'a>(runs: impl Iterator<Item = &'a Arc<RunOutput>>) -> Self {
        let shares = runs.map(|run| Share { run: Arc::clone(run), lines: 0 }).collect();
        Self { shares, ..Self::default() }
    }

    /// Returns whether the run had another line, and there was room for it.
    fn take_line(&mut self, buffer: &Buffer, index: usize, part: usize, limit: usize) -> bool {
        let Share { run, lines: taken } = &mut self.shares[index];
        let mut outbox = lock(&run.outbox);
        if *taken == outbox.lines.len() {
            refill(buffer, run, &mut outbox, part.min(HANDFUL));
        }
        let Some(line) = outbox.lines.get(*taken) else { return false };
        let before = self.encoded.len();
        LogLine {
            process_name: &run.process_name,
            run_id: run.run_id,
            sequence: outbox.delivered + *taken as u64 + 1,
            unix_ms: line.unix_ms,
            source: line.stream,
            message: &line.text,
        }
        .append_to(&mut self.encoded);
        if self.encoded.len() > limit && self.lines > 0 {
            self.encoded.truncate(before);
            self.is_full = true;
            return false;
        }
        *taken += 1;
        self.lines += 1;
        true
    }

    /// Core has these lines. A batch that is dropped instead is gathered again.
    pub fn delivered(self, buffer: &Buffer) {
        if self.shares.is_empty() {
            return;
        }
        let mut served = 0;
        for share in self.shares.iter().filter(|share| share.lines > 0) {
            let mut outbox = lock(&share.run.outbox);
            outbox.delivered += share.lines as u64;
            let (lines, cost) =
                outbox.lines.drain(..share.lines).fold((0, 0), |(lines, cost), line| {
                    (lines + u64::from(!line.is_notice), cost + line.cost())
                });
            outbox.lines.shrink_to_fit();
            buffer.used.fetch_sub(cost, Relaxed);
            buffer.counters.lines_queued.fetch_sub(lines, Relaxed);
            buffer.counters.lines_sent.fetch_add(lines, Relaxed);
            served += 1;
        }
        let mut waiting = lock(&buffer.waiting);
        // Runs that got no turn go first next time, and the head of the list always moves on.
        waiting.rotate_left(if served == self.shares.len() { 1 } else { served });
        waiting.retain(|run| {
            let has_outbox = !lock(&run.outbox).lines.is_empty();
            let mut queue = lock(&run.queue);
            queue.is_waiting = has_outbox || !queue.is_empty();
            queue.is_waiting
        });
    }

    /// Gives up on a batch of one line, and returns its process. A notice takes its place.
    pub fn abandon(self, buffer: &Buffer) -> Option<Arc<str>> {
        let run = &self.shares.iter().find(|share| share.lines > 0)?.run;
        let mut outbox = lock(&run.outbox);
        let line = outbox.lines.pop_front()?;
        buffer.used.fetch_sub(line.cost(), Relaxed);
        if line.is_notice {
            outbox.delivered += 1;
        } else {
            buffer.count_dropped(1);
            let why = "1 line dropped: Core, or something in front of it, kept refusing it";
            let notice = Line::notice(why.into(), line.unix_ms);
            buffer.used.fetch_add(notice.cost(), Relaxed);
            outbox.lines.push_front(notice);
        }
        Some(Arc::clone(&run.process_name))
    }
}

/// Moves at least one line, if there is one, from the run's queue to its outbox.
fn refill(buffer: &Buffer, run: &RunOutput, outbox: &mut Outbox, bytes: usize) {
    let mut queue = lock(&run.queue);
    let dropped = std::mem::take(&mut queue.dropped);
    if dropped > 0 {
        let lines = if dropped == 1 { "line" } else { "lines" };
        let notice = Line::notice(
            format!("{dropped} {lines} dropped: the output buffer was full"),
            queue.last_dropped_ms,
        );
        buffer.used.fetch_add(notice.cost(), Relaxed);
        outbox.lines.push_back(notice);
    }
    let mut moved = 0;
    while moved <= bytes
        && let Some(line) = queue.lines.pop()
    {
        moved += line.cost();
        outbox.lines.push_back(line);
    }
}
