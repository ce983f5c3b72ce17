//! What a restart makes of a run. `rules.rs` decides, and `recorder.rs` keeps the record.

mod recorder;
pub mod rules;
#[cfg(test)]
mod tests;

pub use recorder::{Recorder, Restoration};
