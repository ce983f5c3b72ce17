//! What can be seen of a client from outside: its beats, and the events that its probe notes.
//!
//! A beat stays plain JSON, so that one wrong field fails its own row and no other.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use serde_json::Value;

/// The lines of the file `PROBE_EVENTS`, at one moment.
pub struct Events(String);

impl Events {
    /// A probe that has noted nothing may not have made the file.
    pub fn read(path: &Path) -> Self {
        Self(std::fs::read_to_string(path).unwrap_or_default())
    }

    pub fn count(&self, kind: &str, process: &str) -> usize {
        self.0.lines().filter(|line| line.split_whitespace().take(2).eq([kind, process])).count()
    }
}

pub struct Beat {
    pub at: Instant,
    /// The method and the path.
    pub request_line: String,
    pub authorization: Option<String>,
    /// This is null if the body was no JSON.
    pub body: Value,
    /// What had been noted when the beat arrived.
    pub events: Events,
}

impl Beat {
    pub fn entries(&self) -> &[Value] {
        self.body["processes"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn process<'a>(&'a self, name: &'a str) -> Process<'a> {
        let entry = self.entries().iter().find(|entry| entry["name"] == name);
        Process { name, entry: entry.unwrap_or(&Value::Null), events: &self.events }
    }
}

/// One process, as one beat shows it.
#[derive(Clone, Copy)]
pub struct Process<'a> {
    name: &'a str,
    /// This is null if the beat left the process out.
    pub entry: &'a Value,
    events: &'a Events,
}

impl Process<'_> {
    /// Core reads a state in any letter case. Only row S1 minds the spelling.
    pub fn is(self, state: &str) -> bool {
        self.entry["currentState"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(state))
    }

    pub fn is_live(self) -> bool {
        self.is("running") || self.is("stopping")
    }

    /// Core takes a missing token for 0. Only row L3 minds that.
    pub fn ack(self) -> i64 {
        self.entry["ackToken"].as_i64().unwrap_or(0)
    }

    /// Returns how many runs have begun.
    pub fn starts(self) -> usize {
        self.events.count("start", self.name)
    }

    /// Returns how often the stop hook has been called.
    pub fn stops(self) -> usize {
        self.events.count("stop", self.name)
    }

    /// Returns how many runs have come to their end.
    pub fn ends(self) -> usize {
        self.events.count("end", self.name)
    }
}

impl fmt::Display for Process<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.entry.is_null() {
            return write!(f, "a beat without {}", self.name);
        }
        write!(f, "{}", self.entry)?;
        let counts = [("start", self.starts()), ("stop", self.stops()), ("end", self.ends())];
        let noted: Vec<String> = counts
            .iter()
            .filter(|(_, count)| *count > 0)
            .map(|(kind, count)| format!("{count} {kind}"))
            .collect();
        if noted.is_empty() {
            write!(f, " and nothing in PROBE_EVENTS")
        } else {
            write!(f, " and the events {}", noted.join(", "))
        }
    }
}
