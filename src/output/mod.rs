//! Runs' output, from the bytes that they write to the lines that a beat carries.

mod allowance;
mod batch;
mod buffer;
mod lines;
mod queue;
#[cfg(test)]
mod tests;

pub use allowance::{Allowance, Fate};
pub use batch::Batch;
pub use buffer::{Buffer, Counters, RunOutput};
pub use lines::Splitter;
