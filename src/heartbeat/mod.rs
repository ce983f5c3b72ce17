//! The heartbeat: when to beat, one beat, and the beats that end a shutdown. It all runs on one
//! thread, and sees the worker through the two traits in `source.rs`.
//!
//! Between beats that thread sleeps on a futex, or the platform's like, and during a request it
//! listens to a pipe. A signal handler can wake it from either.
//!
//! # The last states
//!
//! At a shutdown they go first. If Core is only slow, it is tried for as long as the budget lasts.
//! If it fails at once, or there is no budget, it is tried four times at most. A gateway's
//! `Retry-After` times the next try, unless that is past the budget. The last quarter of the time
//! that is then left is for each run's last lines: three quarters while beats keep having to wait,
//! and three times the slowest beat at least.
//!
//! # The path of a crash report
//!
//! The host's handler only fills in `crash_request.rs`, wakes the heartbeat thread and sleeps on a
//! futex. That thread takes a report in which live runs have failed (`dispatch/crash.rs`) and a copy
//! of the output (`output/crash_copy.rs`), and sends them as a shutdown's final beats
//! (`crash_beats.rs`). It takes no lock of a run's stage, and waits for none of its output for long.

mod beat;
mod context;
mod crash_beats;
mod crash_request;
mod driver;
mod final_beats;
mod health;
mod prepare;
mod schedule;
mod source;
#[cfg(test)]
mod tests;

pub use context::HeartbeatContext;
pub use crash_request::CrashRequest;
pub use prepare::Preparation;
pub use schedule::Heartbeat;
pub use source::{BeatSource, CrashState, Deadlines, ScheduleInputs, ScheduleSource};
