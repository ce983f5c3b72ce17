//! Every call to the platform. A platform is a folder that provides these:
//!
//! | Item | What it is |
//! | --- | --- |
//! | `Waker`, `Alarm` | Wakes the heartbeat thread from anywhere, a signal handler included; and what that thread sleeps on |
//! | `Flag`, `Pollable` | A flag that a host's event loop can wait for, and what it waits on |
//! | `OutputPipe` | The reading end of a pipe that a run writes to |
//! | `FileLock` | An exclusive lock that ends with the program, and that no child keeps |
//! | `ThreadContext` | What a thread for the host's code inherits |
//! | `thread` | The library's own threads |
//! | `futex` | Sleeping until a word changes |
//! | `fork` | Noticing a fork, and holding one off |
//! | `host` | The machine's name, boot and roots, files, stderr, and courtesies to the program |
//!
//! Nothing here depends on the rest of the crate.

#[cfg(unix)]
mod unix;
#[cfg(unix)]
use unix as platform;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as platform;

pub use platform::{
    Alarm, FileLock, Flag, OutputPipe, Pollable, ThreadContext, Waker, fork, futex, host, thread,
};
