//! The value of every setting, once code, the environment and the defaults have been combined.

use std::path::PathBuf;
use std::time::Duration;

use super::core_url::CoreUrl;
use super::environment::Environment;
use super::logging::{Level, LogTarget};
use super::token::Token;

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
    /// The variables as they were when the settings were resolved. Later code reads this copy.
    pub(crate) environment: Environment,
    /// Relative paths start here, even if the host changes its working directory later.
    pub(crate) folder: PathBuf,
    /// Each warning describes a setting or a variable that is allowed, but probably a mistake.
    pub(crate) warnings: Vec<String>,
}

/// What the `state-dir` setting asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StateDirChoice {
    Default,
    Off,
    Named(PathBuf),
}

impl Config {
    pub(crate) fn state_dir_choice(&self) -> StateDirChoice {
        match &self.state_dir {
            None => StateDirChoice::Default,
            Some(word) if word.eq_ignore_ascii_case("off") => StateDirChoice::Off,
            Some(folder) => StateDirChoice::Named(self.folder.join(folder)),
        }
    }

    /// If `state-dir` names a folder: a path there for a file of the program's own, under this
    /// worker's name. The extensions `lock`, `record`, `new` and `damaged` are the library's.
    pub fn state_file(&self, extension: &str) -> Option<PathBuf> {
        let StateDirChoice::Named(folder) = self.state_dir_choice() else { return None };
        let stem = file_stem(self.worker_name.as_deref().unwrap_or_default());
        Some(folder.join(stem).with_extension(extension))
    }
}

/// Returns the stem of a worker's file names. Its first part is for people to read. The hash keeps
/// apart names that differ only in punctuation, in letter case or after the 64th character.
fn file_stem(worker_name: &str) -> String {
    format!("{}-{:016x}", readable_name(worker_name), fnv1a(worker_name.as_bytes()))
}

/// Returns as much of a worker's name as is safe in a file's.
pub(crate) fn readable_name(worker_name: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    worker_name.chars().map(safe).take(64).collect()
}

/// The standard library's hashers may change between releases, and a file's name must not.
pub(crate) fn fnv1a(bytes: &[u8]) -> u64 {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for &byte in bytes {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    }
    hash
}
