//! Why the command gives up, and with which status.

use std::process::ExitCode;
use std::{fmt, io};

use synapsys::ErrorKind;

#[derive(Clone, Copy, Debug)]
pub enum Class {
    Other = 1,
    Setting = 2,
    Unreachable = 3,
    Token = 4,
}

#[derive(Clone, Debug)]
pub struct Failure(pub Class, pub String);

pub type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(self.0 as u8)
    }
}

impl From<synapsys::Error> for Failure {
    fn from(error: synapsys::Error) -> Self {
        let class = match error.kind() {
            ErrorKind::Config | ErrorKind::Argument | ErrorKind::Limit => Class::Setting,
            ErrorKind::Unreachable => Class::Unreachable,
            _ => Class::Other,
        };
        Self(class, error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self(Class::Other, error.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}
