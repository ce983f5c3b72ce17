//! Parsers for the plain kinds of value. Each is given text that is trimmed and not empty.

use std::time::Duration;

/// The error finishes a sentence that begins with the setting's name. It is static text, so it
/// cannot repeat the value, which may be a token that was pasted into the wrong place.
pub type Parsed<T> = Result<T, &'static str>;

/// What is said of a value for which [`is_quoted`] is true.
pub const QUOTED: &str =
    "is inside quotes, which are taken as part of it; remove them, as an env file may keep them";

/// In milliseconds this still fits in a signed 32-bit number.
const MAX_DURATION: Duration = Duration::from_secs(24 * 24 * 60 * 60);

pub fn is_quoted(text: &str) -> bool {
    matches!(text.as_bytes(), [b'"', .., b'"'] | [b'\'', .., b'\''])
}

pub fn text(text: &str) -> Parsed<String> {
    Ok(text.into())
}

pub fn lowercase_text(text: &str) -> Parsed<String> {
    Ok(text.to_lowercase())
}

pub fn boolean(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("must be true or false (or yes/no, on/off, 1/0)"),
    }
}

pub fn duration(text: &str) -> Parsed<Duration> {
    // humantime would take `1M` for a month.
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) | Err(humantime::DurationError::NumberOverflow) => Err("must be 24 days or less"),
        Err(_) => Err("must be a duration with a unit, such as 250ms, 5s or 2m"),
    }
}

pub fn positive_duration(text: &str) -> Parsed<Duration> {
    let duration = duration(text)?;
    if duration < Duration::from_millis(1) {
        return Err("must be at least 1ms");
    }
    Ok(duration)
}

pub fn whole_seconds(text: &str) -> Parsed<Duration> {
    let duration = duration(text)?;
    if duration.is_zero() || duration.subsec_nanos() != 0 {
        return Err("must be a positive number of whole seconds, such as 5s");
    }
    Ok(duration)
}

pub fn percentage(text: &str) -> Parsed<u32> {
    match text.parse() {
        Ok(number @ 1..=100) => Ok(number),
        _ => Err("must be a whole number from 1 to 100"),
    }
}
