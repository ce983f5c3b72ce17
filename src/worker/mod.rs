//! A worker, as its host drives it.
//!
//! `handle.rs` defines `Worker`, whose calls are grouped by when they are made: `settings.rs`,
//! `start.rs`, `serving.rs` and `shutdown.rs`. `life.rs` is its life cycle, and `shared.rs` holds
//! that under its lock. `heartbeat_thread.rs` is what its own thread does, from first to last.
//!
//! # The path of a start
//!
//! 1. `start.rs` fixes the settings, opens the log, and moves the life from `New` to `Starting`.
//! 2. `heartbeat_thread.rs` reads the token and certificates and opens a named `state-dir`, and then
//!    `heartbeat/prepare.rs` makes any health check. With `start`, the caller reads the files, and
//!    waits for the check, which runs on `synapsys-check`. With `begin_start`, the heartbeat thread
//!    has `synapsys-file` read them, and makes the check itself. A failure leads back to `New`.
//! 3. The heartbeat thread moves the life to `Serving`, which ends the start. Only then does it open
//!    a default folder, for which the first beat waits 2 s at most. It lets the dispatcher begin
//!    serving, and enters the loop in `heartbeat/schedule.rs`.
//!
//! `Shared` lasts as long as the worker. A `Session` (the settings in force, the log and the open
//! record) and a `HeartbeatContext` (the output and the health) last from one call of `start`.
//!
//! # The path of a shutdown
//!
//! 1. Anyone makes the request (`request.rs`), a signal handler included. That sets a flag, which
//!    ends commands, and wakes threads.
//! 2. The first of those to run calls `Dispatcher::apply_shutdown_request`. Offers are withdrawn,
//!    every run is asked to stop, and the SHUTDOWN event follows their STOPs. Beats go on.
//! 3. `shutdown`, `begin_shutdown` or a drop moves the life to `Ending` (`shutdown.rs`). The budget
//!    becomes two deadlines: one for the runs, and one for the final beat.
//! 4. Once no run is left, or at the first deadline, `heartbeat/final_beats.rs` sends the last
//!    states, and then output.
//! 5. The heartbeat thread, or the caller if there is none, moves the life to `Finished`. The
//!    connection and the log are closed, and `state-dir` too unless a run remains. The FINISHED
//!    event is queued, and waiters are woken. A logger that takes a second over one message is not
//!    waited for.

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
