//! Runs' output, from the bytes that they write to the lines that a beat carries.

mod batch;
mod batcher;
mod buffer;
mod lines;
mod pace;
mod queue;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub use batch::Batch;
pub use batcher::{Batcher, Finding};
pub use buffer::{Buffer, RunOutput};
pub use lines::Splitter;
pub use pace::{BatchPlan, Delivery, PaceSettings};
