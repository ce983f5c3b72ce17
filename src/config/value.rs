//! The kinds of value that a setting can have.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use url::{Host, Url};

/// The error finishes a sentence that begins with the setting's name.
pub type Parsed<T> = Result<T, &'static str>;

pub const QUOTED: &str =
    "is inside quotes, which are taken as part of it; remove them, as an env file may keep them";

pub fn is_quoted(text: &str) -> bool {
    matches!(text.as_bytes(), [b'"', .., b'"'] | [b'\'', .., b'\''])
}

fn word<T: Copy>(text: &str, words: &[(&str, T)]) -> Option<T> {
    words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|&(_, meaning)| meaning)
}

pub fn boolean(text: &str) -> Parsed<bool> {
    let meaning = |words: [&str; 4], meaning| word(text, &words.map(|word| (word, meaning)));
    meaning(["true", "yes", "on", "1"], true)
        .or(meaning(["false", "no", "off", "0"], false))
        .ok_or("must be true or false (or yes/no, on/off, 1/0)")
}

pub fn duration(text: &str) -> Parsed<Duration> {
    const LONGEST: Duration = Duration::from_secs(24 * 24 * 60 * 60);
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) | Err(humantime::DurationError::NumberOverflow) => Err("must be 24 days or less"),
        Err(_) => Err("must be a duration with a unit, such as 250ms, 5s or 2m"),
    }
}

pub fn positive_duration(text: &str) -> Parsed<Duration> {
    Some(duration(text)?).filter(|duration| duration.as_millis() > 0).ok_or("must be at least 1ms")
}

pub fn percentage(text: &str) -> Parsed<u32> {
    let number = text.trim_end_matches('%').trim_end().parse().ok();
    number.filter(|number| (1..=100).contains(number)).ok_or("must be a whole number from 1 to 100")
}

pub fn whole_seconds(text: &str) -> Parsed<Duration> {
    Some(duration(text)?)
        .filter(|duration| !duration.is_zero() && duration.subsec_nanos() == 0)
        .ok_or("must be a positive number of whole seconds, such as 5s")
}

/// How serious one of the library's messages is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Detail, such as each repeat of a failure.
    Debug,
    /// The summary, each start and stop, and Core's return.
    Info,
    /// Core was lost, or something else needs attention.
    Warning,
    /// A run failed, or the library did.
    Error,
    /// As a `log-level`: no message at all.
    Silent,
}

impl Level {
    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        let words = [
            ("debug", Self::Debug),
            ("info", Self::Info),
            ("warning", Self::Warning),
            ("warn", Self::Warning),
            ("error", Self::Error),
            ("err", Self::Error),
            ("silent", Self::Silent),
            ("off", Self::Silent),
            ("none", Self::Silent),
        ];
        word(text, &words).ok_or("must be debug, info, warning, error or silent")
    }
}

/// Where messages go when there is no logger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LogTarget {
    /// To stderr.
    Stderr,
    /// Into the queue of events.
    Events,
}

impl LogTarget {
    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        word(text, &[("stderr", Self::Stderr), ("events", Self::Events)])
            .ok_or("must be stderr or events")
    }
}

/// The address of Core. It holds no credentials, so it is safe to show.
#[derive(Clone)]
pub struct CoreUrl(Url);

impl CoreUrl {
    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("must be an http:// or https:// URL, such as https://core.example.com")?;
        if !url.username().is_empty() || url.password().is_some() {
            Err("must not hold a user name or password; use core-token")
        } else if url.query().is_some() || url.fragment().is_some() {
            Err("must not have a query or a fragment")
        } else {
            Ok(Self(url))
        }
    }

    pub(crate) fn route(&self, route: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}{route}", self.0.path().trim_end_matches('/')));
        url
    }

    pub(crate) fn url(&self) -> &Url {
        &self.0
    }

    pub(crate) fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub(crate) fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Domain(name)) => {
                name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
            }
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
            None => false,
        }
    }
}

impl fmt::Display for CoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

/// Neither `Debug` nor `Display`, so that it cannot slip into a message.
#[derive(Clone, PartialEq, Eq)]
pub struct Token(String);

impl Token {
    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        if text.is_empty() {
            Err("is empty")
        } else if text.bytes().all(|byte| byte.is_ascii_graphic()) {
            Ok(Self(text.into()))
        } else if text.contains(|it: char| it.is_whitespace() && !it.is_ascii()) {
            Err("holds a no-break space or the like, as text from a web page may; remove it")
        } else if !text.is_ascii() {
            Err("holds a character that is not ASCII, and may be invisible; copy the token again")
        } else {
            Err("must be the token alone: one word of printable ASCII, without \"Bearer\"")
        }
    }

    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }

    /// For text that others wrote. A short token counts only as a whole word, since it may well
    /// be part of an innocent one.
    pub(crate) fn redact(&self, text: &str) -> String {
        let (mut clean, mut copied) = (String::new(), 0);
        for (start, token) in text.match_indices(&self.0) {
            let end = start + token.len();
            let is_inside_a_word = text[..start].ends_with(char::is_alphanumeric)
                || text[end..].starts_with(char::is_alphanumeric);
            if token.len() >= 8 || !is_inside_a_word {
                clean.extend([&text[copied..start], "[redacted]"]);
                copied = end;
            }
        }
        clean + &text[copied..]
    }
}
