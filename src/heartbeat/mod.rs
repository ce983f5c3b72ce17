//! The heartbeat: when to beat, one beat, and the beats that end a shutdown. It all runs on one
//! thread, and sees the worker through the two traits in `source.rs`.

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
