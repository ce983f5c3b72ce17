//! A worker client for Synapsys Core, from whose console operators start and stop background jobs.
//!
//! ```no_run
//! use std::{error::Error, io::Write, time::Duration};
//! use synapsys::Worker;
//!
//! fn main() -> Result<(), Box<dyn Error>> {
//!     // The environment gives whatever the builder does not.
//!     let worker = Worker::builder()
//!         .request_timeout(Duration::from_secs(3))
//!         .endless("loop", |run| {
//!             while !run.wait_stop(Duration::from_millis(500)) {
//!                 writeln!(run.stdout(), "tick")?;
//!             }
//!             Ok(())
//!         })
//!         .progressive("report", |_run| Err("no pages".into()))
//!         .start()?;
//!     worker.wait(); // until a shutdown is requested; dropping the worker carries it out
//!     Ok(())
//! }
//! ```
//!
//! A [`Worker`] owns *processes*, each made from a [`Job`]. One execution of a process is a
//! [`Run`]. A timeout is a [`Duration`](std::time::Duration), or `None` for no limit.
//!
//! With the feature `log` or `tracing`, a worker from [`Worker::builder`] sends its messages there,
//! under the target `synapsys`. Otherwise they go to stderr.
//!
//! reqwest has `log` and `tracing` events of its own. So in a program with a logger or a subscriber,
//! requests run on one more thread, `synapsys-http`, and the heartbeat thread calls neither. The
//! `tracing` events are dropped. At level `debug`, the logger gets a few lines for each new
//! connection, which waits for them.
//!
//! The crate installs no panic hook, no signal handler and no default provider for rustls. The
//! feature `ring` takes the place of `aws-lc-rs`, and has no post-quantum key exchange.

#![warn(missing_docs)]

mod config;
mod dispatch;
mod error;
mod heartbeat;
mod log;
mod output;
mod process;
mod recovery;
mod run;
mod state_dir;
mod sync;
#[allow(unsafe_code)]
mod sys;
mod transport;
mod wire;
mod worker;

pub use config::{Config, CoreUrl, Level, LogTarget, SETTINGS, Setting, SettingKind};
pub use error::{Error, Kind as ErrorKind, Result};
pub use process::{ProcessType, State};
pub use run::{Ending, HostedRun, Outcome, Output, Rehearsal, Run, Stopper, Transcript};
pub use sys::Pollable;
pub use wire::request::Stream;
pub use worker::{
    Budget, Builder, Counters, Event, Job, Phase, ProcessStatus, ShutdownHandle, Status, Step,
    Worker,
};

/// The version of this crate.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// For code that puts this crate behind another language's interface.
pub mod embed {
    pub use crate::config::refuse_utf16;
    pub use crate::error::panics::{catch, install_quiet_hook, is_catching};
    pub use crate::log::one_line;
    pub use crate::sys::host::{keeping_errno, stay_loaded};
    #[doc(hidden)]
    pub use crate::sys::{BlockedSignals, sanitizer};

    /// Makes `fork` wait until `work` is done, so that no child inherits a lock that it takes.
    pub fn without_fork<T>(work: impl FnOnce() -> T) -> T {
        crate::sys::fork::watch();
        let _gate = crate::sys::fork::Gate::hold();
        work()
    }
}
