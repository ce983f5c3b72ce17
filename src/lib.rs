//! libsynapsys: the Synapsys worker client, behind a C API.
//!
//! `docs/architecture.md` describes the threads, the locks and the path of a command.

mod callback;
mod config;
mod error;
mod events;
#[allow(unsafe_code)]
mod ffi;
mod heartbeat;
mod log;
mod output;
mod panics;
mod process;
mod run;
mod sync;
#[allow(unsafe_code)]
mod sys;
mod transport;
mod wire;
mod worker;
