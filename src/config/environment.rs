//! A copy of the environment variables that concern the library.
//!
//! Reading a variable races with the host's `setenv`, so they are copied during a call that the
//! host makes, and the library's own threads read only the copy.
//!
//! Each variable is asked for by name. A library that is loaded with `RTLD_DEEPBIND`, as PHP loads
//! it, sees an empty `environ` and so an empty `std::env::vars`, while `getenv` still works. A list
//! of the variables is therefore used only to find misspelt ones.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::{env, fs};

const PREFIX: &str = "SYNAPSYS_";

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

/// Values of variables, by name.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, OsString>);

impl Environment {
    /// Copies the variables of the given settings, those of the network, and any other that begins
    /// with `SYNAPSYS_`.
    pub(super) fn capture<'a>(keys: impl Iterator<Item = &'a str>) -> Self {
        let mut names: Vec<String> = keys.map(variable_name).collect();
        names.extend(NETWORK_VARIABLES.map(String::from));
        names.extend(list_variable_names().into_iter().filter(|name| has_prefix(name)));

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
        self.0.keys().map(String::as_str).filter(|name| has_prefix(name))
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

fn has_prefix(name: &str) -> bool {
    name.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
}

/// Lists the names of the variables, as far as they can be listed.
fn list_variable_names() -> Vec<String> {
    let names: Vec<String> =
        env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    if !names.is_empty() {
        return names;
    }
    // This is what `RTLD_DEEPBIND` looks like. Linux still lists the variables that the program
    // was launched with. Where that file is missing, a misspelt variable draws no warning.
    let entries = fs::read("/proc/self/environ").unwrap_or_default();
    String::from_utf8_lossy(&entries)
        .split('\0')
        .filter_map(|entry| entry.split_once('='))
        .map(|(name, _)| name.to_owned())
        .collect()
}
