//! The platform layer for Unix. Code that needs Linux or macOS has a POSIX version beside it.

mod crash_handler;
#[cfg(target_vendor = "apple")]
mod darwin_stderr;
mod file_lock;
mod flag;
pub mod folders;
pub mod fork;
pub mod futex;
pub mod host;
mod pipe;
mod signal_stack;
pub mod thread;
mod waker;

pub use crash_handler::BlockedSignals;
pub use file_lock::FileLock;
pub use flag::{Flag, Pollable};
pub use pipe::OutputPipe;
pub use thread::ThreadContext;
pub use waker::{Alarm, HeartbeatWaker};
