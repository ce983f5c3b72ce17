//! One execution of a process: its stop signal, its stop hook, its output, and its end.

mod capture;
mod handle;
mod hold;
mod hook;
mod hosted;
mod outcome;
mod progress;
mod rehearsal;
#[cfg(test)]
mod tests;
mod transitions;

pub use capture::Capture;
pub use handle::{Body, Origin, Output, Owner, Run, RunContext, Runner};
pub use hosted::HostedRun;
pub use outcome::{Ending, Outcome, Stopper, Transcript};
pub use rehearsal::Rehearsal;
