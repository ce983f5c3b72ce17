//! Takes lines from the buffer for each beat, as the planner allows, and records what became of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::batch::Batch;
use super::buffer::Buffer;
use super::pace::{PaceSettings, Size};
use super::planner::{BatchPlan, Delivery, Planner, SentBatch, Verdict};
use super::trim;

/// What a successful beat without output has shown about an earlier beat that failed.
pub enum OutputFailure {
    /// The output of the earlier beat was the cause.
    BatchWasCause,
    /// A line of this process was the cause, and has been dropped.
    LineDropped(Arc<str>),
}

/// Joins the planner, which knows only sizes and times, to the buffer, which has the lines.
pub struct Batcher {
    pub planner: Planner,
    buffer: Arc<Buffer>,
    /// These lines of the last batch that failed have not been sent again yet.
    suspects: Batch,
}

impl Batcher {
    pub fn new(buffer: Arc<Buffer>, settings: PaceSettings) -> Self {
        Self { planner: Planner::new(settings), buffer, suspects: Batch::default() }
    }

    /// Takes the lines that the planner's plan allows. Pass the batch to `settle` after the beat.
    pub fn gather(&mut self, plan: BatchPlan) -> Batch {
        match plan {
            BatchPlan::NoOutput => Batch::default(),
            BatchPlan::FailedLines(size) => self.suspects.split_front(&self.buffer, size),
            BatchPlan::NewLines(size) => {
                self.suspects = Batch::default();
                Batch::gather(&self.buffer, size)
            }
        }
    }

    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Takes lines from another buffer from now on, at the pace that has been learned.
    pub fn replace_buffer(&mut self, buffer: Arc<Buffer>) {
        self.forget_failed_lines();
        self.buffer = buffer;
    }

    /// Whether two more batches would take all that is left.
    pub fn is_nearly_empty(&self) -> bool {
        let backlog = self.buffer.counters.lines_queued.load(Relaxed);
        backlog <= 2 * self.planner.pacer.limit().lines as u64
    }

    /// Drops all but about one batch of lines, from the end of each run. A notice says `why`.
    pub fn keep_last_lines(&mut self, why: &str) {
        self.forget_failed_lines();
        trim::keep_last_lines(&self.buffer, self.planner.pacer.limit(), why);
    }

    fn forget_failed_lines(&mut self) {
        self.suspects = Batch::default();
        self.planner.abandon_search();
    }

    /// Records what became of a batch, in the buffer and in the planner.
    pub fn settle(
        &mut self,
        mut batch: Batch,
        delivery: Delivery,
        took: Duration,
    ) -> Option<OutputFailure> {
        // A batch that failed is kept, but its encoding is not needed again.
        let bytes = std::mem::take(&mut batch.encoded).len();
        let size = Size { lines: batch.lines, bytes };
        let sent = SentBatch { size, is_full: batch.is_full, took, delivery };
        if delivery == Delivery::Delivered {
            batch.delivered(&self.buffer);
        } else if batch.lines > 0 {
            self.suspects = batch;
        }
        match self.planner.record(sent) {
            Verdict::None => None,
            Verdict::Blamed => Some(OutputFailure::BatchWasCause),
            Verdict::GiveUp => std::mem::take(&mut self.suspects)
                .drop_refused_line(&self.buffer)
                .map(OutputFailure::LineDropped),
        }
    }
}
