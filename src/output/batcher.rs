//! Takes lines from the buffer for each beat, as the pacer allows, and settles them afterwards.

use std::sync::Arc;
use std::time::Duration;

use super::pace::{BatchPlan, Delivery, PaceSettings, Pacer, Trip, Verdict};
use super::{Batch, Buffer};

/// What a beat has shown about an earlier one that failed.
pub enum Finding {
    /// Its output was the cause.
    Blamed,
    /// A line of this process was the cause, and has been dropped.
    GaveUp(Arc<str>),
}

pub struct Batcher {
    pub pacer: Pacer,
    buffer: Arc<Buffer>,
    /// What Core does not have yet of the last batch that failed.
    suspects: Batch,
}

impl Batcher {
    pub fn new(buffer: Arc<Buffer>, terms: PaceSettings) -> Self {
        Self { pacer: Pacer::new(terms), buffer, suspects: Batch::default() }
    }

    pub fn gather(&mut self, load: BatchPlan) -> Batch {
        match load {
            BatchPlan::Bare => Batch::default(),
            BatchPlan::Suspects(bytes) => self.suspects.split_front(&self.buffer, bytes),
            BatchPlan::Fresh(bytes) => {
                self.suspects = Batch::default();
                Batch::gather(&self.buffer, bytes)
            }
        }
    }

    pub fn settle(&mut self, mut batch: Batch, fate: Delivery, took: Duration) -> Option<Finding> {
        let bytes = std::mem::take(&mut batch.encoded).len();
        let trip = Trip { bytes, lines: batch.lines, is_full: batch.is_full, took, fate };
        if fate == Delivery::Delivered {
            batch.delivered(&self.buffer);
        } else if batch.lines > 0 {
            self.suspects = batch;
        }
        match self.pacer.settle(trip) {
            Verdict::None => None,
            Verdict::Blamed => Some(Finding::Blamed),
            Verdict::GiveUp => {
                std::mem::take(&mut self.suspects).abandon(&self.buffer).map(Finding::GaveUp)
            }
        }
    }
}
