//! Why a call failed.

use std::{fmt, io};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Timeout,
    Closed,
    Argument,
    Config,
    State,
    Unreachable,
    Limit,
    Forked,
    System,
    Internal,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

pub type Result<T = ()> = std::result::Result<T, Error>;

impl Kind {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

/// For the calls that return a code alone.
impl From<Kind> for Error {
    fn from(kind: Kind) -> Self {
        kind.because(String::new())
    }
}

impl Error {
    pub fn system(action: &str, cause: io::Error) -> Self {
        Kind::System.because(format!("cannot {action}: {cause}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
