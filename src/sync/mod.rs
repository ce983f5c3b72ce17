//! Locks that survive a caught panic, and ways to wait. `tests/models.rs` checks the waits with loom.

mod async_latch;
mod deadline;
pub mod lease;
mod locks;
mod offload;
mod pollable_queue;
mod wait;

pub use async_latch::{AsyncLatch, on_another_thread};
pub use deadline::{Deadline, after, earlier, has_passed};
pub use locks::{StateLock, lock};
pub use offload::Offload;
pub use pollable_queue::{PollableQueue, Queue};
pub use wait::{Latch, Wakeup};

// The queue takes its mutex from here, so that `tests/models.rs` can give it loom's.
use std::sync::Mutex;
