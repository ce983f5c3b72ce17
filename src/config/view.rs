//! Reads a [`Config`] by way of the table of settings, so that no secret can be shown.

use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::resolved::{Config, StateDirChoice};
use super::spelling::find_setting;
use super::table::{SETTINGS, SettingKind};
use crate::error::Result;

impl Config {
    /// One setting as text that `set` would take, or `None` if it is unset or secret.
    pub fn get(&self, key: &str) -> Result<Option<String>> {
        let setting = find_setting(key)?;
        Ok(match (setting.show)(self) {
            None | Some(Value::Null) => None,
            Some(Value::String(text)) => Some(text),
            Some(other) => Some(other.to_string()),
        })
    }

    /// Returns whether any setting names a file or a folder, so that a start has to use the disk.
    pub(crate) fn names_files(&self) -> bool {
        let is_off = self.state_dir_choice() == StateDirChoice::Off;
        SETTINGS
            .iter()
            .filter(|setting| !(is_off && setting.key == "state-dir"))
            .filter(|setting| setting.kind == SettingKind::Path)
            .any(|setting| matches!((setting.show)(self), Some(Value::String(_))))
    }

    /// Returns an object with every setting that is not a secret.
    fn to_json(&self) -> Value {
        let mut object = Map::new();
        for setting in SETTINGS {
            if let Some(value) = (setting.show)(self) {
                object.insert(setting.key.into(), value);
            }
        }
        Value::Object(object)
    }
}

impl Serialize for Config {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Config {}", self.to_json())
    }
}
