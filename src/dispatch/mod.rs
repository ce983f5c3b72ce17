//! The table of processes, Core's commands, and the one path of a start.
//!
//! All of it is under one lock, in `dispatcher.rs`. A change is a `Transaction`, whose steps are in
//! `commands.rs`, `start.rs`, `stop.rs`, `end.rs`, `crash.rs` and `restart.rs`. A step wakes nobody and calls
//! nobody. It adds to its `Effects`, which are applied once the lock is free.
//!
//! # The path of a command
//!
//! 1. `heartbeat/beat.rs` posts the report, which is encoded again only if the table's revision has
//!    changed. A reply that is identical to the last, at the same revision, is not parsed.
//! 2. `wire/reply.rs` reads the entries, and `commands.rs` gives each to its `Process`.
//! 3. A start becomes an *offer*, and takes the three steps of `start.rs`. Unless `state-dir` names
//!    a folder, the body is then *held* until an extra beat has told Core (`start_beat.rs`). One
//!    thread that waits in each `accept` cannot let starts share that beat. Up to five then get a
//!    beat each. Of more, only the first waits, and the record alone covers the others.
//! 4. A stop (`stop.rs`) sets the latch that `should_stop` loads. Its effect wakes the body, and
//!    launches the hook (`run/hook.rs`). A hook that gets no thread is tried again at each beat,
//!    ahead of any start, and a run that ends first has failed.
//! 5. When the body and the hook have both returned, `run/transitions.rs` queues the last lines, and
//!    then tells `end.rs`. So the beat that reports the end can carry them.

mod beat_source;
mod commands;
mod crash;
mod dispatcher;
mod effects;
mod end;
mod registration;
mod restart;
mod run_owner;
mod start;
mod start_beat;
mod stop;
mod table;
mod transaction;
mod unrecorded;
mod waiters;
mod work;

pub use dispatcher::{Dispatcher, WorkerSignals};
pub use effects::Notice;
pub use registration::Reservation;
pub use table::Table;
pub use work::{Task, TaskMaker, Work};
