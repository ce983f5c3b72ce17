//! Runs' output, from the bytes that they write to the lines that a beat carries.
//!
//! `lines` splits the bytes into lines, and `buffer` holds those until Core has them, packed in a
//! `queue` for each run. For each beat, `batcher` asks `planner` what may go, and takes that from the
//! buffer as a `batch`, in which `mask` hides the token. The planner has the amount from `pace`.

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
