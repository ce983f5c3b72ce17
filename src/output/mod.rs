//! Runs' output, from the bytes that they write to the lines that a beat carries.

mod batch;
mod buffer;
mod lines;
mod outlet;
mod pace;
mod queue;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

pub use batch::Batch;
pub use buffer::{Buffer, RunOutput};
pub use lines::Splitter;
pub use outlet::{Finding, Outlet};
pub use pace::{Fate, Load, Terms};
