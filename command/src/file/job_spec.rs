//! A job, as its table in the file describes it. `docs/command.md` says what each key means.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::slice;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use synapsys::{ProcessType, Stream};
use toml::Value;

use crate::file::toml_values;
use crate::program::job_user::UserSetting;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table of a job's keys")]
pub struct JobSpec {
    #[serde(rename = "type", deserialize_with = "toml_values::process_type")]
    pub kind: ProcessType,
    #[serde(deserialize_with = "command_line")]
    pub command: CommandLine,
    /// A name or a number.
    #[serde(default, deserialize_with = "user")]
    pub user: Option<UserSetting>,
    #[serde(default, rename = "env-file", deserialize_with = "toml_values::paths")]
    pub env_files: Vec<PathBuf>,
    #[serde(default)]
    pub dir: PathBuf,
    #[serde(default, deserialize_with = "toml_values::env")]
    pub env: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "toml_values::timeout")]
    pub timeout: Option<Duration>,
    #[serde(default = "default_stop_signal", deserialize_with = "toml_values::stop_signal")]
    pub stop_signal: i32,
    #[serde(default = "default_stop_grace", deserialize_with = "toml_values::duration")]
    pub stop_grace: Duration,
    #[serde(default = "default_ok_exit_codes")]
    pub ok_exit_codes: Vec<u8>,
    #[serde(default, deserialize_with = "restart")]
    pub restart: Restart,
    /// The job's stderr goes to this stream of the run, which decides the level that Core shows.
    #[serde(default = "default_stderr_level", deserialize_with = "toml_values::stderr_level")]
    pub stderr_level: Stream,
    #[serde(default, deserialize_with = "toml_values::boolean")]
    pub tty: bool,
    #[serde(default = "default_prefix", deserialize_with = "toml_values::boolean")]
    pub prefix: bool,
}

/// Whether an endless job is launched again when it exits by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Restart {
    /// `restart = false`
    #[default]
    Never,
    /// `restart = true`
    UnlessFailing,
    /// `restart = "always"`
    Always,
}

#[derive(Clone, PartialEq)]
pub enum CommandLine {
    /// A script for the shell.
    Script(String),
    /// The program, and then its arguments. It is never empty.
    Words(Vec<String>),
}

fn command_line<'a, D: Deserializer<'a>>(input: D) -> Result<CommandLine, D::Error> {
    let is_valid = |words: &[String]| {
        let has_program = words.first().is_some_and(|program| !program.trim().is_empty());
        has_program && !words.iter().any(|word| word.contains('\0'))
    };
    let command = match Value::deserialize(input)? {
        Value::String(script) if is_valid(slice::from_ref(&script)) => {
            // The shell would take the CR of a file saved on Windows as part of a word.
            Some(CommandLine::Script(script.replace("\r\n", "\n")))
        }
        Value::Array(values) => {
            let words: Option<Vec<_>> = values.iter().map(toml_values::scalar_as_text).collect();
            words.filter(|words| is_valid(words)).map(CommandLine::Words)
        }
        _ => None,
    };
    command.ok_or_else(|| {
        Error::custom("command must be a script, or an array of a program and its arguments")
    })
}

fn user<'a, D: Deserializer<'a>>(input: D) -> Result<Option<UserSetting>, D::Error> {
    Ok(toml_values::user(input)?.map(UserSetting::look_up))
}

fn restart<'a, D: Deserializer<'a>>(input: D) -> Result<Restart, D::Error> {
    let word = toml_values::read_word(input)?;
    match toml_values::word_as_boolean(&word) {
        Some(false) => Ok(Restart::Never),
        Some(true) => Ok(Restart::UnlessFailing),
        None if word == "always" => Ok(Restart::Always),
        None => Err(Error::custom("restart must be true, false or \"always\"")),
    }
}

fn default_stop_signal() -> i32 {
    libc::SIGTERM
}

fn default_stop_grace() -> Duration {
    Duration::from_secs(8)
}

fn default_ok_exit_codes() -> Vec<u8> {
    vec![0]
}

fn default_prefix() -> bool {
    true
}

fn default_stderr_level() -> Stream {
    Stream::Stderr
}
