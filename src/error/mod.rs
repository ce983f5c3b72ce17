//! The one error type of the crate, which says why a call failed.

pub mod panics;

use std::{fmt, io};

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// The wait ended before anything happened, or runs outlived a shutdown.
    Timeout,
    /// The worker is shutting down, or the run has been reported.
    Closed,
    /// A name is blank, too long, repeated or unknown.
    Argument,
    /// A setting is unknown, malformed or missing, or names a file that cannot be used.
    Config,
    /// The call is not allowed at this point in the life of the worker or the run.
    State,
    /// With `fail-fast`, Core did not pass its health check.
    Unreachable,
    /// The worker already has 30,000 processes.
    Limit,
    /// The worker was started by the parent of this forked process.
    Forked,
    /// The system refused a thread or a descriptor.
    System,
    /// The library has a bug.
    Internal,
    /// The call has no meaning on this platform.
    Unsupported,
}

/// Why a call failed. Its text names the cause, and never holds the token.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Error {
    pub(crate) kind: Kind,
    /// If this is empty, the kind's default message is shown.
    pub(crate) message: String,
}

/// What the calls of this crate return.
pub type Result<T = ()> = std::result::Result<T, Error>;

impl Kind {
    /// Makes an error of this kind, whose text is `message`.
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }

    fn default_message(self) -> &'static str {
        match self {
            Self::Timeout => "timed out",
            Self::Closed => "the worker is shutting down, or the run has ended",
            Self::Argument => "invalid argument",
            Self::Config => "invalid or missing setting",
            Self::State => "not allowed in this state",
            Self::Unreachable => "Core is unreachable",
            Self::Limit => "limit reached",
            Self::Forked => "this worker was started before a fork; make a new one in the child",
            Self::System => "the system refused a thread or a descriptor",
            Self::Internal => "internal error",
            Self::Unsupported => "not supported on this platform",
        }
    }
}

impl From<Kind> for Error {
    fn from(kind: Kind) -> Self {
        kind.because(String::new())
    }
}

impl Error {
    /// Returns what kind of error it is.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Makes the error for a refusal by the operating system. `action` follows the word "cannot".
    pub(crate) fn system(action: &str, cause: io::Error) -> Self {
        Kind::System.because(format!("cannot {action}: {cause}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.message.is_empty() {
            f.write_str(self.kind.default_message())
        } else {
            f.write_str(&self.message)
        }
    }
}

impl std::error::Error for Error {}
