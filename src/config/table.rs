//! The one table that defines the settings.
//!
//! A setting has to be listed, given a default, parsed and shown. Four separate lists would drift
//! apart, so one row says all of that, and a small macro makes [`SETTINGS`] and `Config::default`
//! from the rows. A field of [`Config`] that has no row does not compile.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::core_url::CoreUrl;
use super::environment::Environment;
use super::logging::{Level, LogTarget};
use super::parse::{self, Parsed};
use super::resolved::Config;
use super::show;
use super::token::Token;
use crate::sys::host::machine_name;

/// What a setting's value looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SettingKind {
    /// Any text, such as a name or one of a few words.
    Text,
    /// Text that names a file or a folder.
    Path,
    /// Text that cannot be read back.
    Secret,
    /// `true` or `false`.
    Boolean,
    /// A number with a unit. It is read back in milliseconds, as in `5000ms`.
    Duration,
    /// A whole number.
    Number,
}

/// One of [`SETTINGS`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The setting's name, such as `core-url`.
    pub key: &'static str,
    /// What its value looks like.
    pub kind: SettingKind,
    /// Parses trimmed text, and stores the value in the setting's field.
    pub(super) assign: fn(&mut Config, &str) -> Parsed<()>,
    /// Returns the field's value as a user sees it, or `None` for a secret.
    pub(super) show: fn(&Config) -> Option<Value>,
}

/// Each row begins with the name of the setting's field in [`Config`].
macro_rules! define_settings {
    ($($field:ident {
        key: $key:literal, kind: $kind:ident, default: $default:expr,
        parse: $parse:path, show: $show:path,
    })*) => {
        /// Every setting. Later versions add to the end.
        pub const SETTINGS: &[Setting] = &[$(
            Setting {
                key: $key,
                kind: SettingKind::$kind,
                assign: |config, text| {
                    // `into` wraps the value in `Some` if the field is optional.
                    config.$field = $parse(text)?.into();
                    Ok(())
                },
                show: |config| $show(&config.$field),
            },
        )*];

        impl Default for Config {
            fn default() -> Self {
                Self {
                    $($field: $default,)*
                    environment: Environment::default(),
                    folder: PathBuf::new(),
                    warnings: Vec::new(),
                }
            }
        }
    };
}

// The C ABI lists the settings by index, so a new row goes at the end.
define_settings! {
    core_url {
        key: "core-url", kind: Text, default: None,
        parse: CoreUrl::parse, show: show::url,
    }
    worker_name {
        key: "worker-name", kind: Text, default: None,
        parse: parse::text, show: show::json,
    }
    core_token {
        key: "core-token", kind: Secret, default: None,
        parse: Token::parse, show: show::never,
    }
    core_token_file {
        key: "core-token-file", kind: Path, default: None,
        parse: parse::text, show: show::json,
    }
    host {
        key: "host", kind: Text, default: machine_name(),
        parse: parse::text, show: show::json,
    }
    framework {
        key: "framework", kind: Text, default: "c".into(),
        parse: parse::lowercase_text, show: show::json,
    }
    enabled {
        key: "enabled", kind: Boolean, default: true,
        parse: parse::boolean, show: show::json,
    }
    heartbeat_interval {
        key: "heartbeat-interval", kind: Duration, default: Duration::from_secs(5),
        parse: parse::whole_seconds, show: show::milliseconds,
    }
    connect_timeout {
        key: "connect-timeout", kind: Duration, default: Duration::from_secs(2),
        parse: parse::positive_duration, show: show::milliseconds,
    }
    request_timeout {
        key: "request-timeout", kind: Duration, default: Duration::from_secs(5),
        parse: parse::positive_duration, show: show::milliseconds,
    }
    shutdown_timeout {
        key: "shutdown-timeout", kind: Duration, default: Duration::from_secs(10),
        parse: parse::duration, show: show::milliseconds,
    }
    fail_fast {
        key: "fail-fast", kind: Boolean, default: false,
        parse: parse::boolean, show: show::json,
    }
    capture_console {
        key: "capture-console", kind: Boolean, default: true,
        parse: parse::boolean, show: show::json,
    }
    log_level {
        key: "log-level", kind: Text, default: Level::Info,
        parse: Level::parse, show: show::json,
    }
    log_target {
        key: "log-target", kind: Text, default: LogTarget::Stderr,
        parse: LogTarget::parse, show: show::json,
    }
    ca_file {
        key: "ca-file", kind: Path, default: None,
        parse: parse::text, show: show::json,
    }
    client_cert_file {
        key: "client-cert-file", kind: Path, default: None,
        parse: parse::text, show: show::json,
    }
    client_key_file {
        key: "client-key-file", kind: Path, default: None,
        parse: parse::text, show: show::json,
    }
    prompt_reports {
        key: "prompt-reports", kind: Boolean, default: false,
        parse: parse::boolean, show: show::json,
    }
    resync_tokens {
        key: "resync-tokens", kind: Boolean, default: true,
        parse: parse::boolean, show: show::json,
    }
    output_share {
        key: "output-share", kind: Number, default: 20,
        parse: parse::percentage, show: show::json,
    }
    state_dir {
        key: "state-dir", kind: Path, default: None,
        parse: parse::text, show: show::json,
    }
    resume {
        key: "resume", kind: Boolean, default: true,
        parse: parse::boolean, show: show::json,
    }
}
