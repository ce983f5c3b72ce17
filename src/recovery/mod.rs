//! What a restart makes of a run. `recorder.rs` keeps the record, `previous.rs` hands out what the
//! last owner left, and `rules.rs` decides what that means.
//!
//! # The path of a restart
//!
//! 1. While a worker runs, `recorder.rs` changes the record in memory at each beginning, stop and
//!    end, and in a named folder at each offer. `state_dir/writer.rs` takes the changes to the disk.
//!    Until it has, or for a second at most, beats show the state from before
//!    (`dispatch/unrecorded.rs`). Reporting an end does not wait for the disk, so a program that is
//!    killed within a moment of a run's end may leave that run `failed`.
//! 2. The next worker tries for the lock as it starts. If another has it, the writer's thread tries
//!    on, and the heartbeat sends nothing.
//! 3. Once it is the owner, `dispatch/restart.rs` *restores* each process from `previous.rs`, as it
//!    does for one that is registered later. `rules::recover` says what the recorded run becomes:
//!    ended, interrupted, or due to resume. The first beat reports that state, with token 0. A resume
//!    lapses if an owner shuts down without having registered the process.
//! 4. Core's first entry for the process is compared with the record (`Restored::reconcile`). The
//!    command on record is acknowledged and not carried out again, and a resume that is due becomes
//!    an offer. Any other command cancels the resume, and takes the usual path. One that this
//!    record's Core cannot have sent also drops the entry, if the folder is the default one.
//!
//! In the default folder, a start is known as a repeat only until Core has answered the beat that
//! acknowledged it. A real Core never repeats one after that, and a mock with fixed ids can be used twice.

mod previous;
mod recorder;
pub mod rules;
#[cfg(test)]
mod tests;

pub use previous::{PreviousRecord, Restoration};
pub use recorder::Recorder;
