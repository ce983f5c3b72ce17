//! How much output a beat may carry. Output must never cost a worker its commands.

use super::{Batch, Buffer};

pub(super) const MOST: usize = 768 * 1024;
const LEAST_GROWTH: usize = 4 * 1024;
/// After more unexplained failures in a row than this, one beat goes without output.
const PATIENCE: u32 = 2;

/// What became of a beat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Delivered,
    /// It got a 413, or was cut off in mid-upload.
    TooLarge,
    TimedOut,
    /// It failed in a way that output is unlikely to cause.
    Rejected,
    /// It never left.
    Unsent,
}

/// Blames output for a failure if the next beat, which has none, succeeds.
enum Suspicion {
    OneLine(Batch),
    Bytes(usize),
}

pub struct Allowance {
    bytes: usize,
    rejections: u32,
    suspicion: Option<Suspicion>,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { bytes: MOST, rejections: 0, suspicion: None }
    }
}

impl Allowance {
    pub fn gather(&self, buffer: &Buffer) -> Batch {
        Batch::gather(buffer, if self.suspicion.is_some() { 0 } else { self.bytes })
    }

    pub fn settle(&mut self, buffer: &Buffer, mut batch: Batch, fate: Fate) {
        let size = std::mem::take(&mut batch.encoded).len();
        let suspicion = self.suspicion.take();
        match fate {
            Fate::Delivered => {
                self.rejections = 0;
                match suspicion {
                    Some(Suspicion::OneLine(line)) => line.abandon(buffer),
                    Some(Suspicion::Bytes(size)) => self.bytes = size / 2,
                    None => self.bytes = (self.bytes + self.bytes / 4 + LEAST_GROWTH).min(MOST),
                }
                batch.delivered(buffer);
            }
            _ if batch.lines == 0 => {}
            Fate::TooLarge if batch.lines == 1 => self.suspicion = Some(Suspicion::OneLine(batch)),
            Fate::TimedOut if batch.lines == 1 => self.bytes = 0,
            Fate::TooLarge | Fate::TimedOut => self.bytes = size / 2,
            Fate::Rejected => {
                self.rejections += 1;
                if self.rejections > PATIENCE {
                    self.rejections = 0;
                    self.suspicion = Some(Suspicion::Bytes(size));
                }
            }
            Fate::Unsent => {}
        }
    }
}
