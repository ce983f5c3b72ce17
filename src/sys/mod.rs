//! Every call to the platform. A platform is a folder that provides these:
//!
//! | Item | What it is |
//! | --- | --- |
//! | `HeartbeatWaker` | Wakes the heartbeat thread from anywhere, a signal handler included |
//! | `Alarm` | What the heartbeat thread sleeps on, or awaits, to hear its `HeartbeatWaker` |
//! | `Flag` | A flag that a host's event loop can wait for |
//! | `Pollable` | The descriptor or handle by which an event loop waits for a `Flag` |
//! | `OutputPipe` | The reading end of a pipe that a run writes to |
//! | `FileLock` | An exclusive lock that ends with the program, and that no child keeps |
//! | `ThreadContext` | What a thread that runs the host's code inherits |
//! | `BlockedSignals` | Tells whether a thread has entered a crash handler |
//! | `thread` | Starts the library's own threads, which take no signals |
//! | `futex` | Sleeps until a word changes |
//! | `fork` | Notices a fork, and makes one wait |
//! | `folders` | Where a user's state belongs; whose a folder is, and whether it is local |
//! | `host` | The machine's name, boot id and CA certificates; files, stderr, `errno` and the loader |
//!
//! Nothing here depends on the rest of the crate.
//!
//! Under a host's ThreadSanitizer (`sanitizer.rs`), what a thread did before a call, or in a callback,
//! is ordered before later callbacks, and before whatever follows a later call. Output, a timeout, and
//! a poll that finds no stop order nothing, so races between jobs are still reported. Waits wake every
//! 50 ms, since the sanitizer holds a signal back from a thread that sleeps. A wait for the disk can
//! hold one back for a second.

pub mod sanitizer;
pub mod tcp;
#[cfg(unix)]
mod unix;
#[cfg(unix)]
use unix as platform;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as platform;

pub use platform::{
    Alarm, BlockedSignals, FileLock, Flag, HeartbeatWaker, OutputPipe, Pollable, ThreadContext,
    folders, fork, futex, host, thread,
};
