//! Reads Core's reply. A malformed entry costs only itself.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, SeqAccess, Visitor};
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

#[derive(Debug)]
pub struct Reply {
    json: Bytes,
    /// Left as text until they are wanted, which takes a fifth of the memory.
    candidates: Vec<Candidate>,
    /// How many elements the array has that are too short for an entry.
    scraps: usize,
}

#[derive(Debug)]
struct Candidate {
    span: Range<usize>,
    is_settled: bool,
}

impl Reply {
    /// Gives `obey` each well-formed entry, and returns how many others there are. An entry for
    /// which that returns true is settled: it is not read again, here or in a reply that repeats it.
    pub fn obey(&mut self, mut obey: impl FnMut(Entry) -> bool) -> usize {
        let mut malformed = self.scraps;
        for candidate in self.candidates.iter_mut().filter(|it| !it.is_settled) {
            match object::<Entry>(&self.json[candidate.span.clone()]) {
                Some(entry) if entry.desired_token >= 0 => candidate.is_settled = obey(entry),
                _ => malformed += 1,
            }
        }
        malformed
    }

    /// The next reply, if all the text around this one's entries has stayed the same, as is usual.
    fn followed_by(mut self, json: &Bytes) -> Option<Self> {
        let (mut rest, mut old_end) = (&json[..], 0);
        for Candidate { span, is_settled } in &mut self.candidates {
            rest = rest.strip_prefix(&self.json[old_end..span.start])?;
            let is_repeat = rest.starts_with(&self.json[span.clone()]);
            let length = if is_repeat { span.len() } else { length_of_element(rest)? };
            let start = json.len() - rest.len();
            (old_end, rest) = (span.end, &rest[length..]);
            (*span, *is_settled) = (start..start + length, *is_settled && is_repeat);
        }
        (rest == &self.json[old_end..]).then(|| Self { json: json.clone(), ..self })
    }
}

/// `last` only saves work. The error finishes a sentence that begins "the reply", and quotes
/// nothing from it.
pub fn parse(json: Bytes, last: Option<Reply>) -> Result<Reply, &'static str> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        #[serde(borrow, deserialize_with = "elements")]
        processes: Elements<'a>,
    }
    let json = match bstr::ByteSlice::to_str_lossy(&*json) {
        Cow::Borrowed(_) => json,
        Cow::Owned(mended) => mended.into(),
    };
    if let Some(reply) = last.and_then(|last| last.followed_by(&json)) {
        return Ok(reply);
    } else if is_nested_deeper_than(MAX_DEPTH, &json) {
        return Err("is nested more than 128 levels deep");
    }
    let Elements { long, scraps } =
        object::<Envelope>(&json).ok_or("is not JSON with a \"processes\" array")?.processes;
    let candidate = |text: &str| {
        let start = text.as_ptr().addr() - json.as_ptr().addr();
        Candidate { span: start..start + text.len(), is_settled: false }
    };
    let candidates = long.into_iter().map(candidate).collect();
    Ok(Reply { json, candidates, scraps })
}

/// serde would also fill a struct from an array.
fn object<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Option<T> {
    let json = str::from_utf8(json).ok()?;
    json.trim_start().starts_with('{').then(|| serde_json::from_str(json).ok())?
}

/// Of the object that `json` begins with, which lies two levels down.
fn length_of_element(json: &[u8]) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(json).into_iter::<IgnoredAny>();
    json.starts_with(b"{").then(|| values.next()?.ok())??;
    Some(values.byte_offset()).filter(|&end| !is_nested_deeper_than(MAX_DEPTH - 2, &json[..end]))
}

#[derive(Default)]
struct Elements<'a> {
    long: Vec<&'a str>,
    scraps: usize,
}

fn elements<'a, D: Deserializer<'a>>(json: D) -> Result<Elements<'a>, D::Error> {
    json.deserialize_seq(Elements::default())
}

impl<'a> Visitor<'a> for Elements<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut array: A) -> Result<Self, A::Error> {
        while let Some(element) = array.next_element::<&RawValue>()? {
            // So that a reply of millions of tiny elements takes no more memory than its text.
            match element.get().len() < SHORTEST_ENTRY.len() {
                true => self.scraps += 1,
                false => self.long.push(element.get()),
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
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    bytes.next();
                }
            }
            _ => {}
        }
    }
    false
}
