//! Settings: what `set` was told, then the environment, then the defaults.

mod catalogue;
mod environment;
mod overrides;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::error::{Error, Kind, Result};
use catalogue::keys;
pub use catalogue::{SETTINGS, Setting, SettingKind};
pub use environment::Environment;
pub use overrides::Overrides;
pub use value::{CoreUrl, Level, LogTarget, QUOTED, Token, is_quoted};

const MAX_VALUE_BYTES: usize = 16 * 1024;

/// The settings in force. Each field is the setting of that name, as [`Builder`](crate::Builder)
/// describes it. The token cannot be read back.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Config {
    pub core_url: Option<CoreUrl>,
    pub worker_name: Option<String>,
    pub(crate) core_token: Option<Token>,
    pub core_token_file: Option<String>,
    pub host: String,
    pub framework: String,
    pub enabled: bool,
    pub heartbeat_interval: Duration,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    pub shutdown_timeout: Duration,
    pub fail_fast: bool,
    pub capture_console: bool,
    pub log_level: Level,
    pub log_target: LogTarget,
    pub ca_file: Option<String>,
    pub client_cert_file: Option<String>,
    pub client_key_file: Option<String>,
    pub prompt_reports: bool,
    pub resync_tokens: bool,
    pub output_share: u32,
    pub state_dir: Option<String>,
    pub resume: bool,
    /// The variables that were in force. Nothing reads the real ones later.
    pub(crate) environment: Environment,
    /// Where relative paths start, since the host may change its folder.
    pub(crate) folder: PathBuf,
    /// What is allowed, but probably not meant.
    pub(crate) warnings: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            core_url: None,
            worker_name: None,
            core_token: None,
            core_token_file: None,
            host: crate::sys::host::machine_name(),
            framework: "c".into(),
            enabled: true,
            heartbeat_interval: Duration::from_secs(5),
            connect_timeout: Duration::from_secs(2),
            request_timeout: Duration::from_secs(5),
            shutdown_timeout: Duration::from_secs(10),
            fail_fast: false,
            capture_console: true,
            log_level: Level::Info,
            log_target: LogTarget::Stderr,
            ca_file: None,
            client_cert_file: None,
            client_key_file: None,
            prompt_reports: false,
            resync_tokens: false,
            output_share: 20,
            state_dir: None,
            resume: true,
            environment: Environment::default(),
            folder: PathBuf::new(),
            warnings: Vec::new(),
        }
    }
}

impl Config {
    /// A complaint never repeats the value, which may be a token pasted into the wrong place.
    fn assign(&mut self, key: &str, text: &str) -> value::Parsed<()> {
        if text.len() > MAX_VALUE_BYTES {
            return Err("is longer than 16 KiB");
        }
        let assigned = self.parse(key, text);
        if value::is_quoted(text) {
            assigned.map_err(|_| value::QUOTED)?;
            self.warnings.push(complaint(key, value::QUOTED).message);
        }
        assigned
    }

    fn parse(&mut self, key: &str, text: &str) -> value::Parsed<()> {
        match key {
            "core-url" => self.core_url = Some(CoreUrl::parse(text)?),
            "worker-name" => self.worker_name = Some(text.into()),
            "core-token" => self.core_token = Some(Token::parse(text)?),
            "core-token-file" => self.core_token_file = Some(text.into()),
            "host" => self.host = text.into(),
            "framework" => self.framework = text.to_lowercase(),
            "enabled" => self.enabled = value::boolean(text)?,
            "heartbeat-interval" => self.heartbeat_interval = value::whole_seconds(text)?,
            "connect-timeout" => self.connect_timeout = value::positive_duration(text)?,
            "request-timeout" => self.request_timeout = value::positive_duration(text)?,
            "shutdown-timeout" => self.shutdown_timeout = value::duration(text)?,
            "fail-fast" => self.fail_fast = value::boolean(text)?,
            "capture-console" => self.capture_console = value::boolean(text)?,
            "log-level" => self.log_level = Level::parse(text)?,
            "log-target" => self.log_target = LogTarget::parse(text)?,
            "ca-file" => self.ca_file = Some(text.into()),
            "client-cert-file" => self.client_cert_file = Some(text.into()),
            "client-key-file" => self.client_key_file = Some(text.into()),
            "prompt-reports" => self.prompt_reports = value::boolean(text)?,
            "resync-tokens" => self.resync_tokens = value::boolean(text)?,
            "output-share" => self.output_share = value::percentage(text)?,
            "state-dir" => self.state_dir = Some(text.into()),
            "resume" => self.resume = value::boolean(text)?,
            _ => return Err("is not a setting"),
        }
        Ok(())
    }

    fn check_together(&self) -> Result {
        let missing = |key| match self.environment.misspelling_of(key) {
            Some(name) => complaint(key, format_args!("is required; {name} is not that variable")),
            None => complaint(key, "is required"),
        };
        if self.core_url.is_none() {
            Err(missing("core-url"))
        } else if self.worker_name.is_none() {
            Err(missing("worker-name"))
        } else if self.core_token.is_some() && self.core_token_file.is_some() {
            Err(complaint("core-token", "and core-token-file are both set; keep one"))
        } else if self.client_key_file.is_some() && self.client_cert_file.is_none() {
            Err(complaint("client-cert-file", "is required with client-key-file"))
        } else if self.client_cert_file.is_some() && self.client_key_file.is_none() {
            Err(complaint("client-key-file", "is required with client-cert-file"))
        } else {
            Ok(())
        }
    }

    /// With `state-dir`: a path there for a file of the program's own, under this worker's name.
    /// The extensions `lock`, `record`, `new` and `damaged` are the library's.
    pub fn state_file(&self, extension: &str) -> Option<PathBuf> {
        Some(
            self.folder
                .join(self.state_dir.as_ref()?)
                .join(self.state_stem())
                .with_extension(extension),
        )
    }

    /// The start of the names of a worker's files: readable, and its own on any file system.
    fn state_stem(&self) -> String {
        let name = self.worker_name.as_deref().unwrap_or_default();
        let is_plain = |character: char| character.is_ascii_alphanumeric() || character == '-';
        let plain = name.chars().map(|it| if is_plain(it) { it } else { '_' });
        let fnv1a = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = name.bytes().fold(0xcbf2_9ce4_8422_2325, fnv1a);
        format!("{}-{hash:016x}", plain.take(64).collect::<String>())
    }

    pub(crate) fn names_files(&self) -> bool {
        let paths = [&self.core_token_file, &self.ca_file, &self.client_cert_file, &self.state_dir];
        paths.iter().any(|path| path.is_some())
    }

    /// One setting as text that `set` would take, or `None` if it is unset or secret.
    pub fn get(&self, key: &str) -> Result<Option<String>> {
        Ok(match self.public()[known_key(key)?].take() {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        })
    }

    /// Every setting but `core-token`.
    fn public(&self) -> Value {
        let ms = |duration: Duration| format!("{}ms", duration.as_millis());
        json!({
            "core-url": self.core_url.as_ref().map(CoreUrl::to_string),
            "worker-name": self.worker_name,
            "core-token-file": self.core_token_file,
            "host": self.host,
            "framework": self.framework,
            "enabled": self.enabled,
            "heartbeat-interval": ms(self.heartbeat_interval),
            "connect-timeout": ms(self.connect_timeout),
            "request-timeout": ms(self.request_timeout),
            "shutdown-timeout": ms(self.shutdown_timeout),
            "fail-fast": self.fail_fast,
            "capture-console": self.capture_console,
            "log-level": self.log_level,
            "log-target": self.log_target,
            "ca-file": self.ca_file,
            "client-cert-file": self.client_cert_file,
            "client-key-file": self.client_key_file,
            "prompt-reports": self.prompt_reports,
            "resync-tokens": self.resync_tokens,
            "output-share": self.output_share,
            "state-dir": self.state_dir,
            "resume": self.resume,
        })
    }
}

impl Serialize for Config {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        self.public().serialize(to)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Config {}", self.public())
    }
}

pub fn complaint(key: &str, why: impl std::fmt::Display) -> Error {
    Kind::Config.because(format!("{key} ({}) {why}", variable(key)))
}

fn variable(key: &str) -> String {
    format!("SYNAPSYS_{}", key.to_ascii_uppercase().replace('-', "_"))
}

fn known_key(typed: &str) -> Result<&'static str> {
    let typed = typed.trim();
    keys().find(|key| key.eq_ignore_ascii_case(typed)).ok_or_else(|| {
        // In `core-token=...` and the like, what follows the key is a secret.
        let (typed, more) =
            typed.split_once(['=', ':', ' ']).map_or((typed, ""), |(key, _)| (key, "..."));
        let hint = match likely_key(typed) {
            Some(key) => format!("did you mean {key}?"),
            None => format!("the settings are {}", keys().collect::<Vec<_>>().join(", ")),
        };
        Kind::Config.because(format!("unknown setting \"{typed:.32}{more}\"; {hint}"))
    })
}

/// The key that was probably meant: the same letters, or the end of one key alone.
fn likely_key(typed: &str) -> Option<&'static str> {
    let is_tail =
        |key: &&str| key.split_once('-').is_some_and(|(_, tail)| letters(tail) == letters(typed));
    let mut tails = keys().filter(is_tail);
    let only_tail = tails.next().filter(|_| tails.next().is_none());
    keys().find(|key| letters(key) == letters(typed)).or(only_tail)
}

/// Equal for keys that differ only in case, separators or the order of letters.
fn letters(key: &str) -> Vec<u8> {
    let key = key.to_ascii_lowercase();
    let mut letters: Vec<u8> =
        key.trim_start_matches("synapsys").bytes().filter(u8::is_ascii_alphabetic).collect();
    letters.sort_unstable();
    letters
}
