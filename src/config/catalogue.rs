//! The list of settings.

use SettingKind::{Boolean, Duration, Number, Path, Secret, Text};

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
    /// Such as `core-url`.
    pub key: &'static str,
    /// What its value looks like.
    pub kind: SettingKind,
}

const fn setting(key: &'static str, kind: SettingKind) -> Setting {
    Setting { key, kind }
}

/// Every setting. Later versions add to the end.
pub const SETTINGS: &[Setting] = &[
    setting("core-url", Text),
    setting("worker-name", Text),
    setting("core-token", Secret),
    setting("core-token-file", Path),
    setting("host", Text),
    setting("framework", Text),
    setting("enabled", Boolean),
    setting("heartbeat-interval", Duration),
    setting("connect-timeout", Duration),
    setting("request-timeout", Duration),
    setting("shutdown-timeout", Duration),
    setting("fail-fast", Boolean),
    setting("capture-console", Boolean),
    setting("log-level", Text),
    setting("log-target", Text),
    setting("ca-file", Path),
    setting("client-cert-file", Path),
    setting("client-key-file", Path),
    setting("prompt-reports", Boolean),
    setting("resync-tokens", Boolean),
    setting("output-share", Number),
    setting("state-dir", Path),
    setting("resume", Boolean),
];

pub(super) fn keys() -> impl Iterator<Item = &'static str> + Clone {
    SETTINGS.iter().map(|setting| setting.key)
}
