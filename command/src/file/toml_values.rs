//! Reads the values of the file's keys.
//!
//! serde's own readers want one letter case, and quote a bad value, which may be a secret. These
//! take words in any letter case, and say only what was expected.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use synapsys::{ProcessType, Stream};
use toml::Value;

use crate::signal_names::signal_number;

/// A duration is added to the present time, which a huge one would overflow.
const MAX_DURATION: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// Returns a string, a whole number or a boolean as text, and `None` for anything else.
pub fn scalar_as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Boolean(boolean) => Some(boolean.to_string()),
        _ => None,
    }
}

/// Returns a scalar, trimmed and in lower case. Anything else gives an empty word, which every
/// caller refuses in its own terms.
pub fn read_word<'a, D: Deserializer<'a>>(input: D) -> Result<String, D::Error> {
    let text = scalar_as_text(&Value::deserialize(input)?).unwrap_or_default();
    Ok(text.trim().to_lowercase())
}

pub fn process_type<'a, D: Deserializer<'a>>(input: D) -> Result<ProcessType, D::Error> {
    match read_word(input)?.as_str() {
        "endless" => Ok(ProcessType::Endless),
        "progressive" => Ok(ProcessType::Progressive),
        _ => Err(Error::custom("type must be \"endless\" or \"progressive\"")),
    }
}

pub fn stderr_level<'a, D: Deserializer<'a>>(input: D) -> Result<Stream, D::Error> {
    match read_word(input)?.as_str() {
        "error" => Ok(Stream::Stderr),
        "info" => Ok(Stream::Stdout),
        _ => Err(Error::custom("stderr-level must be \"error\" or \"info\"")),
    }
}

/// It takes the same words as a boolean under `[worker]`.
pub fn word_as_boolean(word: &str) -> Option<bool> {
    match word {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

pub fn boolean<'a, D: Deserializer<'a>>(input: D) -> Result<bool, D::Error> {
    word_as_boolean(&read_word(input)?).ok_or_else(|| Error::custom("expected true or false"))
}

pub fn as_path(value: &Value) -> Option<PathBuf> {
    value.as_str().filter(|path| !path.trim().is_empty() && !path.contains('\0')).map(PathBuf::from)
}

pub fn path<'a, D: Deserializer<'a>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    as_path(&Value::deserialize(input)?).map(Some).ok_or_else(|| Error::custom("expected a path"))
}

pub fn paths<'a, D: Deserializer<'a>>(input: D) -> Result<Vec<PathBuf>, D::Error> {
    let paths = match Value::deserialize(input)? {
        Value::Array(values) => values.iter().map(as_path).collect(),
        value => as_path(&value).map(|path| vec![path]),
    };
    paths.ok_or_else(|| Error::custom("expected a path, or an array of paths"))
}

pub fn stop_signal<'a, D: Deserializer<'a>>(input: D) -> Result<i32, D::Error> {
    signal_number(&read_word(input)?).ok_or_else(|| {
        Error::custom("stop-signal must be a signal's name, such as \"TERM\" or \"INT\"")
    })
}

pub fn duration<'a, D: Deserializer<'a>>(input: D) -> Result<Duration, D::Error> {
    let expected = "expected a duration with a unit, such as \"30s\" or \"2h\", of a year at most";
    match humantime::parse_duration(&read_word(input)?) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        _ => Err(Error::custom(expected)),
    }
}

pub fn timeout<'a, D: Deserializer<'a>>(input: D) -> Result<Option<Duration>, D::Error> {
    let timeout = duration(input)?;
    if timeout.is_zero() {
        return Err(Error::custom("timeout must be above zero; leave it out for none"));
    }
    Ok(Some(timeout))
}

pub fn user<'a, D: Deserializer<'a>>(input: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(input)? {
        Value::String(name) if !name.trim().is_empty() => Ok(Some(name.trim().into())),
        Value::Integer(number) if number >= 0 => Ok(Some(number.to_string())),
        _ => Err(Error::custom("user must be a name or a number")),
    }
}

pub fn env<'a, D: Deserializer<'a>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let refusal = || Error::custom("env must be a table of names, each with a string or a number");
    let Value::Table(table) = Value::deserialize(input)? else { return Err(refusal()) };
    let mut variables = BTreeMap::new();
    for (name, value) in table {
        let value = scalar_as_text(&value).ok_or_else(refusal)?;
        // The system passes a variable as one C string, `NAME=value`.
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(refusal());
        }
        variables.insert(name, value);
    }
    Ok(variables)
}
