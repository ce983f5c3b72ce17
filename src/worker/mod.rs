//! A worker, as its host drives it.
//!
//! `handle.rs` defines `Worker`, whose calls are grouped by when they are made: `settings.rs`,
//! `start.rs`, `serving.rs` and `shutdown.rs`. `life.rs` is its life cycle, and `shared.rs` holds
//! that under its lock. `heartbeat_thread.rs` is what its own thread does, from first to last.

mod builder;
mod diagnosis;
mod events;
mod fork;
mod handle;
mod heartbeat_thread;
mod job;
mod life;
mod log_handle;
mod request;
mod serving;
mod settings;
mod shared;
mod shutdown;
mod start;
mod state_files;
mod status;

pub use builder::Builder;
pub use diagnosis::Step;
pub use events::Event;
pub use handle::Worker;
pub use job::Job;
pub use request::ShutdownHandle;
pub use shutdown::Budget;
pub use status::{Counters, Phase, ProcessStatus, Status};
