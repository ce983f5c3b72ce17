//! The values of the settings `log-level` and `log-target`.

use serde::Serialize;

use super::parse::Parsed;

/// How serious one of the library's messages is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Detail, such as each repeat of a failure.
    Debug,
    /// The summary, each start and stop, and Core's return.
    Info,
    /// Core was lost, or something else needs attention.
    Warning,
    /// A run failed, or the library did.
    Error,
    /// No message has this level, so as a `log-level` it lets none through.
    Silent,
}

impl Level {
    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        match text.to_ascii_lowercase().as_str() {
            "debug" => Ok(Self::Debug),
            "info" => Ok(Self::Info),
            "warning" | "warn" => Ok(Self::Warning),
            "error" => Ok(Self::Error),
            "silent" => Ok(Self::Silent),
            _ => Err("must be debug, info, warning, error or silent"),
        }
    }
}

/// Where messages go when there is no logger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LogTarget {
    /// They are written to stderr.
    Stderr,
    /// They join the worker's queue of events.
    Events,
}

impl LogTarget {
    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        match text.to_ascii_lowercase().as_str() {
            "stderr" => Ok(Self::Stderr),
            "events" => Ok(Self::Events),
            _ => Err("must be stderr or events"),
        }
    }
}
