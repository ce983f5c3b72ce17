//! The platform layer for Windows. A console's control handler runs on a thread of its own, so
//! nothing here has to be async-signal-safe.

mod crash_handler;
mod event;
mod file_lock;
mod flag;
pub mod folders;
pub mod fork;
pub mod futex;
pub mod host;
mod pipe;
mod security;
pub mod thread;
mod waker;

pub use crash_handler::BlockedSignals;
pub use file_lock::FileLock;
pub use flag::{Flag, Pollable};
pub use pipe::OutputPipe;
pub use thread::ThreadContext;
pub use waker::{Alarm, HeartbeatWaker};
