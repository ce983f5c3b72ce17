//! The ways in which a setting's value is shown, in the status and by `Config::get`.
//!
//! Each gives what `set` would take back. `Value::Null` stands for a setting that is unset.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::core_url::CoreUrl;

pub fn json(value: &impl Serialize) -> Option<Value> {
    Some(json!(value))
}

pub fn milliseconds(duration: &Duration) -> Option<Value> {
    Some(json!(format!("{}ms", duration.as_millis())))
}

pub fn url(url: &Option<CoreUrl>) -> Option<Value> {
    Some(json!(url.as_ref().map(CoreUrl::to_string)))
}

/// A secret is left out altogether, so that nobody learns even whether it is set.
pub fn never<T>(_secret: &T) -> Option<Value> {
    None
}
