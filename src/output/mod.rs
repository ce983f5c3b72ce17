//! Runs' output, from the bytes that they write to the lines that a beat carries.
//!
//! `lines` splits the bytes into lines, and `buffer` holds those until Core has them, packed in a
//! `queue` for each run. For each beat, `batcher` asks `pace` how much may go, and takes that much
//! from the buffer as a `batch`, in which `mask` hides the token.

mod batch;
mod batcher;
mod buffer;
mod lines;
mod mask;
mod pace;
mod queue;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub use batch::Batch;
pub use batcher::{Batcher, OutputFailure};
pub use buffer::{Buffer, RunOutput};
pub use lines::{Splitter, plain_text};
pub use pace::{BatchPlan, Delivery, PaceSettings};
