//! A job, as its table in the file describes it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use signal_hook::low_level::signal_name;
use synapsys::{ProcessType, Stream};
use toml::Value;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table of a job's keys")]
pub struct Job {
    #[serde(rename = "type", deserialize_with = "process_type")]
    pub kind: ProcessType,
    /// The program, and its arguments.
    #[serde(deserialize_with = "command")]
    pub command: Vec<String>,
    #[serde(default)]
    pub dir: PathBuf,
    #[serde(default, deserialize_with = "environment")]
    pub env: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "timeout")]
    pub timeout: Option<Duration>,
    #[serde(default = "sigterm", deserialize_with = "signal")]
    pub stop_signal: i32,
    #[serde(default = "eight_seconds", deserialize_with = "duration")]
    pub stop_grace: Duration,
    #[serde(default = "only_zero")]
    pub ok_exit_codes: Vec<u8>,
    #[serde(default, deserialize_with = "boolean")]
    pub restart: bool,
    #[serde(default = "stderr", deserialize_with = "level")]
    pub stderr_level: Stream,
}

impl Job {
    /// A name without a slash is left for the job's PATH.
    pub fn program(&self) -> PathBuf {
        let program = &self.command[0];
        if program.contains('/') { self.dir.join(program) } else { program.into() }
    }
}

/// A string, number or boolean, as text.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Boolean(truth) => Some(truth.to_string()),
        _ => None,
    }
}

pub fn name_of(signal: i32) -> String {
    signal_name(signal).map_or_else(|| format!("signal {signal}"), Into::into)
}

/// Reads a word, in any letter case and with any spaces around it.
fn word<'a, D: Deserializer<'a>, T>(
    from: D,
    expected: &str,
    read: impl FnOnce(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let word = text(&Value::deserialize(from)?).map(|text| text.trim().to_lowercase());
    word.and_then(|word| read(&word)).ok_or_else(|| de::Error::custom(expected))
}

fn process_type<'a, D: Deserializer<'a>>(from: D) -> Result<ProcessType, D::Error> {
    word(from, "type must be \"endless\" or \"progressive\"", |word| match word {
        "endless" => Some(ProcessType::Endless),
        "progressive" => Some(ProcessType::Progressive),
        _ => None,
    })
}

fn level<'a, D: Deserializer<'a>>(from: D) -> Result<Stream, D::Error> {
    word(from, "stderr-level must be \"error\" or \"info\"", |word| match word {
        "error" => Some(Stream::Stderr),
        "info" => Some(Stream::Stdout),
        _ => None,
    })
}

fn boolean<'a, D: Deserializer<'a>>(from: D) -> Result<bool, D::Error> {
    word(from, "restart must be true or false", |word| match word {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    })
}

fn signal<'a, D: Deserializer<'a>>(from: D) -> Result<i32, D::Error> {
    word(from, "stop-signal must be a signal, such as \"TERM\" or \"INT\"", |word| {
        let name = format!("SIG{}", word.trim_start_matches("sig").to_uppercase());
        (1..32).find(|&number| name_of(number) == name || word.parse() == Ok(number))
    })
}

fn duration<'a, D: Deserializer<'a>>(from: D) -> Result<Duration, D::Error> {
    const YEAR: Duration = Duration::from_secs(366 * 24 * 60 * 60);
    let expected = "expected a duration with a unit, such as \"30s\" or \"2h\", of a year at most";
    word(from, expected, |word| humantime::parse_duration(word).ok().filter(|&time| time <= YEAR))
}

fn timeout<'a, D: Deserializer<'a>>(from: D) -> Result<Option<Duration>, D::Error> {
    match duration(from)? {
        Duration::ZERO => {
            Err(de::Error::custom("timeout must be above zero; leave it out for none"))
        }
        time => Ok(Some(time)),
    }
}

fn command<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<String>, D::Error> {
    let words = match Value::deserialize(from)? {
        Value::String(script) if !script.trim().is_empty() => {
            Some(vec!["/bin/sh".into(), "-c".into(), script.replace("\r\n", "\n")])
        }
        Value::Array(words) => words.iter().map(text).collect(),
        _ => None,
    };
    let is_usable = |words: &Vec<String>| {
        words.first().is_some_and(|it| !it.trim().is_empty()) && !words.concat().contains('\0')
    };
    let expected = "command must be a script, or an array of a program and its arguments";
    words.filter(is_usable).ok_or_else(|| de::Error::custom(expected))
}

fn environment<'a, D: Deserializer<'a>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    let expected =
        || de::Error::custom("env must be a table of names, each with a string or a number");
    let Value::Table(table) = Value::deserialize(from)? else { return Err(expected()) };
    let variable = |(name, value): (String, Value)| {
        let is_name = !name.is_empty() && !name.contains(['=', '\0']);
        text(&value).filter(|text| is_name && !text.contains('\0')).map(|text| (name, text))
    };
    table.into_iter().map(variable).collect::<Option<_>>().ok_or_else(expected)
}

fn sigterm() -> i32 {
    libc::SIGTERM
}

fn eight_seconds() -> Duration {
    Duration::from_secs(8)
}

fn only_zero() -> Vec<u8> {
    vec![0]
}

fn stderr() -> Stream {
    Stream::Stderr
}
