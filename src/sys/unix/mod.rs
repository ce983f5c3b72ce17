//! Unix. What is Linux-only has a POSIX path beside it.

mod file_lock;
mod flag;
pub mod fork;
pub mod futex;
pub mod host;
mod pipe;
pub mod thread;
mod waker;

pub use file_lock::FileLock;
pub use flag::Flag;
pub use pipe::OutputPipe;
pub use thread::ThreadContext;
pub use waker::{Alarm, Waker};

/// What an event loop waits on: a descriptor to poll, and never to read or close.
pub type Pollable = std::os::fd::RawFd;
