//! The table of processes, Core's commands, and the one path of a start.
//!
//! All of it is under one lock, in `dispatcher.rs`. A change is a `Transaction`, whose steps are in
//! `commands.rs`, `start.rs`, `stop.rs`, `end.rs`, `crash.rs` and `restart.rs`. A step wakes nobody and calls
//! nobody. It adds to its `Effects`, which are applied once the lock is free.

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
