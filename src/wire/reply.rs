//! Reads Core's reply. A malformed entry costs only itself.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::process::{Command, Desired};

pub const MAX_BYTES: usize = 16 * 1024 * 1024;
const MAX_DEPTH: usize = 128;
const SHORTEST_ENTRY: &str = r#"{"name":"","desiredState":"","desiredToken":0}"#;

/// What a reply says about one process.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplyEntry<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub desired_state: Cow<'a, str>,
    desired_token: i64,
    run_id: Option<i64>,
}

impl ReplyEntry<'_> {
    pub fn command(&self) -> Command {
        Command {
            desired: Desired::parse(&self.desired_state),
            token: self.desired_token,
            run_id: self.run_id,
        }
    }
}

/// The `processes` array of a reply.
#[derive(Debug, Default)]
pub struct Reply<'a> {
    /// Each element stays text until it is read, which takes a fifth of the memory.
    elements: Vec<&'a str>,
    /// Elements that are too short for an entry are only counted. Otherwise a reply of millions of
    /// them would take far more memory than its text.
    too_short: usize,
}

impl<'a> Reply<'a> {
    /// The error finishes a sentence that begins "the reply", and quotes nothing from it.
    pub fn parse(json: &'a str) -> Result<Self, &'static str> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow, deserialize_with = "read_array")]
            processes: Reply<'a>,
        }
        if is_nested_deeper_than(MAX_DEPTH, json.as_bytes()) {
            return Err("is nested more than 128 levels deep");
        }
        let envelope = read_object::<Envelope>(json);
        Ok(envelope.ok_or("is not JSON with a \"processes\" array")?.processes)
    }

    /// Gives `apply` each well-formed entry, and returns how many others there are.
    pub fn read_entries(&self, mut apply: impl FnMut(ReplyEntry<'a>)) -> usize {
        let mut malformed = self.too_short;
        for element in &self.elements {
            match read_object::<ReplyEntry>(element) {
                Some(entry) if entry.desired_token >= 0 => apply(entry),
                _ => malformed += 1,
            }
        }
        malformed
    }
}

/// The check for a brace is there because serde would also fill a struct from an array.
fn read_object<'a, T: Deserialize<'a>>(json: &'a str) -> Option<T> {
    if json.trim_start().starts_with('{') { serde_json::from_str(json).ok() } else { None }
}

fn read_array<'a, D: Deserializer<'a>>(json: D) -> Result<Reply<'a>, D::Error> {
    json.deserialize_seq(Reply::default())
}

impl<'a> Visitor<'a> for Reply<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut array: A) -> Result<Self, A::Error> {
        while let Some(element) = array.next_element::<&RawValue>()? {
            if element.get().len() < SHORTEST_ENTRY.len() {
                self.too_short += 1;
            } else {
                self.elements.push(element.get());
            }
        }
        Ok(self)
    }
}

/// serde_json limits the depth of what it builds, but not of what it skips.
fn is_nested_deeper_than(limit: usize, json: &[u8]) -> bool {
    let (mut depth, mut bytes) = (0_usize, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'[' | b'{' if depth == limit => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' => {
                // Brackets inside a string do not nest, and an escaped quote does not end it.
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    bytes.next();
                }
            }
            _ => {}
        }
    }
    false
}
