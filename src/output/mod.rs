//! Runs' output, from the bytes that they write to the lines that a beat carries.
//!
//! `lines` splits the bytes into lines, and `buffer` holds those until Core has them, packed in a
//! `queue` for each run. For each beat, `batcher` asks `planner` what may go, and takes that from the
//! buffer as a `batch`, in which `mask` hides the token. The planner has the amount from `pace`.
//!
//! # The path of a line
//!
//! A line waits in its run's inbox, where a full buffer can evict it. When a beat first takes it, it
//! gets its sequence number and moves to the outbox, until Core confirms it. That makes a resend
//! safe, and the count of dropped lines exact. A writer takes only the lock of its run's inbox,
//! except to join the list of runs with lines waiting, or when the buffer is full.
//!
//! A line is given up after it has failed alone four times, between beats that succeeded; more often
//! if beats have lately failed for no reason. A 401, 407, 429, 502 or 503, or a failure to connect,
//! never counts against a line.
//!
//! `core-token-file` is read before each beat with output, so a new token is masked before it is in
//! use. A cut that would divide a token is made before it.

mod batch;
mod batcher;
mod buffer;
mod crash_copy;
#[cfg(test)]
mod fleet_simulation;
mod lines;
mod mask;
mod pace;
mod planner;
mod queue;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod trim;
mod unfinished;

pub use batch::Batch;
pub use batcher::{Batcher, OutputFailure};
pub use buffer::{Buffer, RunOutput};
pub use crash_copy::copy_at_crash;
pub use lines::{Splitter, plain_text};
pub use pace::PaceSettings;
pub use planner::{BatchPlan, Delivery};
pub use unfinished::ContinuedBy;
