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

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub desired_state: Cow<'a, str>,
    desired_token: i64,
    run_id: Option<i64>,
}

impl Entry<'_> {
    pub fn command(&self) -> Command {
        Command {
            desired: Desired::parse(&self.desired_state),
            token: self.desired_token,
            run_id: self.run_id,
        }
    }
}

#[derive(Debug, Default)]
pub struct Reply<'a> {
    /// Left as text until they are wanted, which takes a fifth of the memory.
    candidates: Vec<&'a RawValue>,
    /// How many elements the array has, well-formed or not.
    pub length: usize,
}

impl<'a> Reply<'a> {
    /// The well-formed ones.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        let entries = self.candidates.iter().filter_map(|json| object::<Entry>(json.get()));
        entries.filter(|entry| entry.desired_token >= 0)
    }
}

/// The error finishes a sentence that begins "the reply". It quotes nothing from the reply.
pub fn parse(json: &str) -> Result<Reply<'_>, &'static str> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        #[serde(borrow, deserialize_with = "elements")]
        processes: Reply<'a>,
    }
    if is_nested_too_deeply(json.as_bytes()) {
        return Err("is nested more than 128 levels deep");
    }
    object::<Envelope>(json)
        .map(|envelope| envelope.processes)
        .ok_or("is not JSON with a \"processes\" array")
}

/// serde would also fill a struct from an array.
fn object<'a, T: Deserialize<'a>>(json: &'a str) -> Option<T> {
    json.trim_start().starts_with('{').then(|| serde_json::from_str(json).ok())?
}

fn elements<'a, D: Deserializer<'a>>(json: D) -> Result<Reply<'a>, D::Error> {
    json.deserialize_seq(Reply::default())
}

impl<'a> Visitor<'a> for Reply<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut array: A) -> Result<Self, A::Error> {
        while let Some(element) = array.next_element::<&RawValue>()? {
            self.length += 1;
            // So that a reply of millions of tiny elements takes no more memory than its text.
            if element.get().len() >= SHORTEST_ENTRY.len() {
                self.candidates.push(element);
            }
        }
        Ok(self)
    }
}

/// serde_json limits the depth of what it builds, but not of what it skips.
fn is_nested_too_deeply(json: &[u8]) -> bool {
    let (mut depth, mut bytes) = (0_usize, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'[' | b'{' if depth == MAX_DEPTH => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    bytes.next();
                }
            }
            _ => {}
        }
    }
    false
}
