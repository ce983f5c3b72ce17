//! How a message names a setting: by its key and by its variable, since the user may have set
//! either.

use std::fmt::Display;

use super::environment::variable_name;
use crate::error::{Error, Kind};

/// Makes the error for a bad setting. `why` finishes a sentence that begins with the setting's
/// name. It must not repeat the value, which may be a token that was pasted into the wrong place.
pub fn complaint(key: &str, why: impl Display) -> Error {
    Kind::Config.because(format!("{key} ({}) {why}", variable_name(key)))
}
