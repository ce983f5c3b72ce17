//! How a job's program ended.

use std::fmt;

use rustix::process::WaitStatus;

use crate::signal_names::signal_name;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// Returns `None` for a status that says that the process was only suspended or continued.
    pub fn from_status(status: WaitStatus) -> Option<Self> {
        match status.terminating_signal() {
            Some(signal) => Some(Self::Signal(signal)),
            None => status.exit_status().map(Self::Code),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exit status {code}"),
            Self::Signal(signal) => {
                write!(f, "killed by {} (signal {signal})", signal_name(signal))
            }
        }
    }
}
