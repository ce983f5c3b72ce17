//! A copy of the variables that concern the library. Reading the real ones races with `setenv`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use super::{keys, likely_key, variable};

/// The `synapsys` command gives these to its jobs.
const NOT_SETTINGS: [&str; 2] = ["SYNAPSYS_RUN_ID", "SYNAPSYS_PROCESS_NAME"];

#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, OsString>);

impl Environment {
    pub fn capture() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
            .collect()
    }

    /// Takes the `SYNAPSYS_` variables from an earlier copy, if there is one.
    pub(super) fn with_settings_of(mut self, fixed: Option<&Self>) -> Self {
        if let Some(fixed) = fixed {
            self.0.retain(|name, _| !is_ours(name));
            self.0.extend(fixed.0.clone().into_iter().filter(|(name, _)| is_ours(name)));
        }
        self
    }

    /// Even if it is empty.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(name).map(OsString::as_os_str)
    }

    pub fn non_empty(&self, name: &str) -> Option<&OsStr> {
        self.get(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
    }

    /// A warning for each variable that looks like a setting, and is none.
    pub(super) fn strays(&self) -> impl Iterator<Item = String> {
        self.stray_names().map(|name| {
            let hint = likely_key(name).map(|key| format!("; did you mean {}?", variable(key)));
            format!("{name:.64} is not a setting, and is ignored{}", hint.unwrap_or_default())
        })
    }

    pub(super) fn misspelling_of(&self, key: &str) -> Option<&str> {
        self.stray_names().find(|name| likely_key(name) == Some(key))
    }

    fn stray_names(&self) -> impl Iterator<Item = &str> {
        // Kubernetes makes variables from the name of every service, Core's included.
        let is_service_link = |name: &str| name.contains("_SERVICE_") || name.contains("_PORT");
        self.0.keys().map(String::as_str).filter(move |name| {
            is_ours(name)
                && self.non_empty(name).is_some()
                && !keys().any(|key| variable(key) == *name)
                && !NOT_SETTINGS.contains(name)
                && !is_service_link(name)
        })
    }
}

impl<Name: Into<String>, Value: Into<OsString>> FromIterator<(Name, Value)> for Environment {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(variables: I) -> Self {
        let all = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self(all.filter(|(name, _)| is_relevant(name)).collect())
    }
}

fn is_ours(name: &str) -> bool {
    name.get(..9).is_some_and(|prefix| prefix.eq_ignore_ascii_case("SYNAPSYS_"))
}

fn is_relevant(name: &str) -> bool {
    is_ours(name)
        || name.ends_with("_PROXY")
        || name.ends_with("_proxy")
        || matches!(name, "SSL_CERT_FILE" | "SSL_CERT_DIR" | "REQUEST_METHOD")
}
