//! Chooses and encodes the lines of one beat, and removes them from the buffer once Core has them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::buffer::{BUFFER_WAS_FULL, Buffer, Outbox, RunOutput};
use super::mask::mask;
use super::pace::Size;
use super::queue::Line;
use crate::sync::lock;
use crate::wire::request::{LogLine, Stream};

/// Lines leave a run's inbox this many bytes at a time, to keep its lock free for its writers.
const REFILL_BYTES: usize = 4 * 1024;

/// What one run contributes to a batch.
struct RunPart {
    run: Arc<RunOutput>,
    /// So many lines from the front of the run's outbox are in the batch.
    lines: usize,
}

/// The lines of one beat. They also stay in their runs' outboxes until it is `delivered`.
#[derive(Default)]
pub struct Batch {
    /// This holds each line as a JSON object, with a comma before it.
    pub encoded: Vec<u8>,
    pub lines: usize,
    /// Lines were left behind for lack of room.
    pub is_full: bool,
    parts: Vec<RunPart>,
}

impl Batch {
    /// Gives each run an equal allowance out of `limit`, and divides what some leave unused among
    /// the others. A first line is taken whatever its size.
    pub fn gather(buffer: &Buffer, limit: Size) -> Self {
        let mut batch = Self::empty_for(lock(&buffer.runs_with_lines).iter());
        let mut may_have_more: Vec<usize> = (0..batch.parts.len()).collect();
        while !may_have_more.is_empty() && !batch.is_full {
            let allowance = Size {
                lines: limit.lines.saturating_sub(batch.lines) / may_have_more.len(),
                bytes: limit.bytes.saturating_sub(batch.encoded.len()) / may_have_more.len(),
            };
            may_have_more.retain(|&index| batch.take_allowance(buffer, index, allowance, limit));
        }
        batch
    }

    /// Takes about `allowance` from one run. Returns whether it used it all.
    fn take_allowance(
        &mut self,
        buffer: &Buffer,
        index: usize,
        allowance: Size,
        limit: Size,
    ) -> bool {
        let (lines_before, bytes_before) = (self.lines, self.encoded.len());
        while !self.is_full && self.take_line(buffer, index, allowance.bytes, limit) {
            if self.lines - lines_before >= allowance.lines
                || self.encoded.len() - bytes_before >= allowance.bytes
            {
                return true;
            }
        }
        false
    }

    /// Empties the buffer, as if Core had taken everything.
    pub fn take_all(buffer: &Buffer) -> Vec<(Stream, String)> {
        let batch = Self::gather(buffer, Size { lines: usize::MAX, bytes: usize::MAX });
        let mut lines = Vec::new();
        for part in &batch.parts {
            let outbox = lock(&part.run.outbox);
            let taken = outbox.lines.iter().take(part.lines);
            lines.extend(taken.map(|line| (line.stream, line.text.to_string())));
        }
        batch.delivered(buffer);
        lines
    }

    /// Moves the first `limit` of a batch that failed, or its first line, to a new one.
    pub fn split_front(&mut self, buffer: &Buffer, limit: Size) -> Self {
        self.parts.retain(|part| part.lines > 0);
        let mut front = Self::empty_for(self.parts.iter().map(|part| &part.run));
        for (index, part) in self.parts.iter_mut().enumerate() {
            while part.lines > 0 && !front.is_full && front.take_line(buffer, index, 0, limit) {
                part.lines -= 1;
            }
        }
        self.lines -= front.lines;
        front
    }

    fn empty_for<'a>(runs: impl Iterator<Item = &'a Arc<RunOutput>>) -> Self {
        let parts = runs.map(|run| RunPart { run: Arc::clone(run), lines: 0 }).collect();
        Self { parts, ..Self::default() }
    }

    /// Adds the next line of the run at `index`. Returns whether it had one, and there was room.
    fn take_line(&mut self, buffer: &Buffer, index: usize, allowance: usize, limit: Size) -> bool {
        let RunPart { run, lines: taken } = &mut self.parts[index];
        let mut outbox = lock(&run.outbox);
        if *taken == outbox.lines.len() {
            refill_outbox(buffer, run, &mut outbox, allowance.min(REFILL_BYTES));
        }
        let Some(line) = outbox.lines.get(*taken) else { return false };
        let length_before = self.encoded.len();
        LogLine {
            process_name: &run.process_name,
            run_id: run.run_id,
            sequence: outbox.last_sequence + *taken as u64 + 1,
            unix_ms: line.unix_ms,
            source: line.stream,
            message: &mask(&line.text, &buffer.hidden_tokens),
        }
        .append_to(&mut self.encoded);
        let is_over_limit = self.encoded.len() > limit.bytes || self.lines >= limit.lines;
        if is_over_limit && self.lines > 0 {
            self.encoded.truncate(length_before);
            self.is_full = true;
            return false;
        }
        *taken += 1;
        self.lines += 1;
        true
    }

    /// Removes the lines from the buffer, since Core has them. The lines of a batch that is merely
    /// dropped stay there, and are gathered again.
    pub fn delivered(self, buffer: &Buffer) {
        if self.parts.is_empty() {
            return;
        }
        let mut served_runs = 0;
        for part in self.parts.iter().filter(|part| part.lines > 0) {
            let mut outbox = lock(&part.run.outbox);
            outbox.last_sequence += part.lines as u64;
            let mut lines = 0;
            let mut cost = 0;
            for line in outbox.lines.drain(..part.lines) {
                cost += line.cost();
                if !line.is_notice {
                    lines += 1;
                }
            }
            outbox.lines.shrink_to_fit();
            buffer.total_cost.fetch_sub(cost, Relaxed);
            buffer.counters.lines_queued.fetch_sub(lines, Relaxed);
            buffer.counters.lines_sent.fetch_add(lines, Relaxed);
            served_runs += 1;
        }
        let mut runs = lock(&buffer.runs_with_lines);
        // Runs that got no turn go first next time, and the head of the list always moves on.
        runs.rotate_left(if served_runs == self.parts.len() { 1 } else { served_runs });
        runs.retain(|run| {
            let has_lines_in_outbox = !lock(&run.outbox).lines.is_empty();
            let mut inbox = lock(&run.inbox);
            inbox.is_listed = has_lines_in_outbox || !inbox.is_empty();
            inbox.is_listed
        });
    }

    /// Gives up on a batch of one line, and returns the name of its process. A notice takes the
    /// line's place, unless the line was a notice itself.
    pub fn drop_refused_line(self, buffer: &Buffer) -> Option<Arc<str>> {
        let run = &self.parts.iter().find(|part| part.lines > 0)?.run;
        let mut outbox = lock(&run.outbox);
        let line = outbox.lines.pop_front()?;
        buffer.total_cost.fetch_sub(line.cost(), Relaxed);
        if line.is_notice {
            outbox.last_sequence += 1;
        } else {
            buffer.count_dropped(1);
            let why = "Core, or something in front of it, kept refusing it";
            let notice = Line::notice_of_dropped(1, why, line.unix_ms);
            buffer.total_cost.fetch_add(notice.cost(), Relaxed);
            outbox.lines.push_front(notice);
        }
        Some(Arc::clone(&run.process_name))
    }
}

/// Moves at least one line, if there is one, from the run's inbox to its outbox, and more up to about
/// `bytes`. If lines have been evicted from the inbox, a notice that says so goes first.
fn refill_outbox(buffer: &Buffer, run: &RunOutput, outbox: &mut Outbox, bytes: usize) {
    let mut inbox = lock(&run.inbox);
    let dropped = std::mem::take(&mut inbox.dropped);
    if dropped > 0 {
        let notice = Line::notice_of_dropped(dropped, BUFFER_WAS_FULL, inbox.last_dropped_ms);
        buffer.total_cost.fetch_add(notice.cost(), Relaxed);
        outbox.lines.push_back(notice);
    }
    let mut moved = 0;
    while moved <= bytes
        && let Some(line) = inbox.lines.pop()
    {
        moved += line.cost();
        outbox.lines.push_back(line);
    }
}
