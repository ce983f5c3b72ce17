//! Why the command gives up, and with which exit status.

use std::process::ExitCode;
use std::{fmt, io};

use synapsys::ErrorKind;

use crate::terminal_text::escape;

/// The number of each kind is the command's exit status.
#[derive(Clone, Copy, Debug)]
pub enum FailureKind {
    Other = 1,
    BadSetting = 2,
    CoreUnreachable = 3,
    TokenRefused = 4,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(kind: FailureKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn unknown_job<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        let message = format!("there is no job \"{}\"; jobs: {}", escape(name), escape(&known));
        Self::new(FailureKind::BadSetting, message)
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(self.kind as u8)
    }
}

impl From<synapsys::Error> for Failure {
    fn from(error: synapsys::Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Config | ErrorKind::Argument | ErrorKind::Limit => FailureKind::BadSetting,
            ErrorKind::Unreachable => FailureKind::CoreUnreachable,
            _ => FailureKind::Other,
        };
        Self::new(kind, error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(FailureKind::Other, error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
