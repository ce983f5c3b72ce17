//! A copy of the environment variables that concern the library.
//!
//! Reading a variable races with the host's `setenv`, so they are copied during a call that the
//! host makes, and the library's own threads read only the copy.
//!
//! Each variable is asked for by name. A library that is loaded with `RTLD_DEEPBIND`, as PHP loads
//! it, sees an empty `environ` and so an empty `std::env::vars`, while `getenv` still works. A list
//! of the variables is therefore used only to find those that are spelt otherwise.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::{env, fs};

use super::parse::is_quoted;
use crate::sys::folders::HOME_VARIABLE;
use crate::sys::host::comparable_variable_name;

const PREFIX: &str = "SYNAPSYS_";

/// The search for the default folder reads these.
const FOLDER_VARIABLES: [&str; 3] = ["STATE_DIRECTORY", "XDG_STATE_HOME", HOME_VARIABLE];

/// The transport reads these. A variable that is missing here always looks unset to it.
const NETWORK_VARIABLES: [&str; 11] = [
    "ALL_PROXY",
    "all_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
    "REQUEST_METHOD",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// Returns the variable of a setting: `SYNAPSYS_CORE_URL` for `core-url`.
pub fn variable_name(key: &str) -> String {
    format!("{PREFIX}{}", key.to_ascii_uppercase().replace('-', "_"))
}

/// Returns whether `name` is the setting's variable, or differs from it only in its underscores.
pub fn is_variable_of(key: &str, name: &str) -> bool {
    name.replace('_', "") == variable_name(key).replace('_', "")
}

/// Values of variables, by name.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, OsString>);

impl Environment {
    /// Copies the variables of the given settings, those of the network and of the default folder,
    /// and any other that begins with `SYNAPSYS`.
    pub(super) fn capture<'a>(keys: impl Iterator<Item = &'a str>) -> Self {
        let mut names: Vec<String> = keys.map(variable_name).collect();
        names.extend(NETWORK_VARIABLES.map(String::from));
        names.extend(FOLDER_VARIABLES.map(String::from));
        let listed = list_variable_names().into_iter().filter(|name| has_prefix(name));
        names.extend(listed.map(comparable_variable_name));

        let mut variables = BTreeMap::new();
        for name in names {
            if let Some(value) = env::var_os(&name) {
                variables.insert(name, value);
            }
        }
        Self(variables)
    }

    /// Replaces the `SYNAPSYS_` variables with those of `other`, and keeps the rest.
    pub(super) fn replace_prefixed(&mut self, other: &Self) {
        self.0.retain(|name, _| !has_prefix(name));
        self.0.extend(other.0.clone().into_iter().filter(|(name, _)| has_prefix(name)));
    }

    /// Returns the names that begin with `SYNAPSYS_`, in any letter case.
    pub(super) fn prefixed_names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|name| begins_with(name, PREFIX))
    }

    /// Returns the name and the value of the variable that gives a setting. The exact name comes
    /// before any that differs in its underscores.
    pub(super) fn setting(&self, key: &str) -> Option<(&str, &OsStr)> {
        let exact = self.0.get_key_value(&variable_name(key));
        let alike = self.0.iter().filter(|(name, _)| is_variable_of(key, name));
        let mut given = exact.into_iter().chain(alike);
        given.find_map(|(name, value)| Some((name.as_str(), without_quotes(value)?)))
    }

    /// Returns a variable's value, even if it is empty.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(name).map(OsString::as_os_str)
    }

    /// Returns a variable's value, unless it is empty or only white space.
    pub fn non_empty(&self, name: &str) -> Option<&OsStr> {
        self.get(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
    }
}

impl<Name: Into<String>, Value: Into<OsString>> FromIterator<(Name, Value)> for Environment {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// Removes one pair of quotes, as env files leave them. It gives `None` if nothing else is there.
fn without_quotes(value: &OsStr) -> Option<&OsStr> {
    let Some(text) = value.to_str().map(str::trim) else { return Some(value) };
    let text = if is_quoted(text) { text[1..text.len() - 1].trim() } else { text };
    (!text.is_empty()).then_some(text.as_ref())
}

/// The prefix's own underscore may be the one that is missing.
fn has_prefix(name: &str) -> bool {
    begins_with(name, PREFIX.trim_end_matches('_'))
}

fn begins_with(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

/// Lists the names of the variables, as far as they can be listed.
fn list_variable_names() -> Vec<String> {
    let names: Vec<String> =
        env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    if !names.is_empty() {
        return names;
    }
    // This is what `RTLD_DEEPBIND` looks like. Linux still lists the variables that the program
    // was launched with. Where that file is missing, only the exact names are found.
    let entries = fs::read("/proc/self/environ").unwrap_or_default();
    String::from_utf8_lossy(&entries)
        .split('\0')
        .filter_map(|entry| entry.split_once('='))
        .map(|(name, _)| name.to_owned())
        .collect()
}
