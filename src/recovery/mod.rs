//! What a restart makes of a run. `recorder.rs` keeps the record, `previous.rs` hands out what the
//! last owner left, and `rules.rs` decides what that means.

mod previous;
mod recorder;
pub mod rules;
#[cfg(test)]
mod tests;

pub use previous::{PreviousRecord, Restoration};
pub use recorder::Recorder;
