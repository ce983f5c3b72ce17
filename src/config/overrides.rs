//! The settings that a program has set in code, and how they combine with the environment and the
//! defaults to make a [`Config`].

use std::collections::BTreeMap;
use std::ffi::OsStr;

use super::environment::Environment;
use super::messages::complaint;
use super::parse::{QUOTED, is_quoted};
use super::resolved::Config;
use super::spelling::{find_setting, misspelt_variable, unknown_variable_warnings};
use super::table::{SETTINGS, Setting};
use crate::error::{Kind, Result};

const MAX_VALUE_BYTES: usize = 16 * 1024;

/// These are two ways to give one thing, so setting either in code overrides both variables.
const TOKEN_KEYS: [&str; 2] = ["core-token", "core-token-file"];

/// What a program has set in code, before its worker starts.
#[derive(Clone, Default)]
pub struct Overrides {
    /// The text of each setting, by key. Each is valid on its own, but they may conflict.
    values: BTreeMap<&'static str, String>,
    /// Each language has its own default for `framework`, which a variable can still override.
    default_framework: String,
    /// If this is set, the `SYNAPSYS_` variables come from it, and not from the environment.
    fixed_environment: Option<Environment>,
}

impl Overrides {
    pub fn for_framework(framework: &str) -> Self {
        Self { default_framework: framework.into(), ..Self::default() }
    }

    /// Checks a value and keeps it. An empty value undoes an earlier call.
    pub fn set(&mut self, key: &str, value: &str) -> Result {
        // The usual error repeats the key, which in this case may be the token.
        if find_setting(key).is_err() && find_setting(value).is_ok() {
            return Err(Kind::Config.because("the key and the value of a setting are swapped"));
        }
        let setting = find_setting(key)?;
        let value = value.trim();
        if value.is_empty() {
            self.values.remove(setting.key);
        } else {
            // The value is assigned to a throwaway `Config`, so that this call reports a bad one.
            assign(&mut Config::default(), setting, value.as_ref())?;
            self.values.insert(setting.key, value.into());
        }
        Ok(())
    }

    /// Reads the `SYNAPSYS_` variables now, for every later `resolve`. A malformed one is an
    /// error, but a missing setting is not, since it may still be set.
    pub fn fix_environment(&mut self) -> Result {
        let environment = capture_environment();
        self.fixed_environment = Some(environment.clone());
        let (config, validity) = self.combine(environment);
        if config.enabled { validity } else { Ok(()) }
    }

    /// Returns the settings, and the first thing that is wrong with them. A setting with a bad
    /// value keeps its default, so that a status can be shown even then.
    pub fn resolve(&self) -> (Config, Result) {
        let mut environment = capture_environment();
        if let Some(fixed) = &self.fixed_environment {
            environment.replace_prefixed(fixed);
        }
        self.resolve_in(environment)
    }

    pub(super) fn resolve_in(&self, environment: Environment) -> (Config, Result) {
        let (mut config, validity) = self.combine(environment);
        config.folder = std::env::current_dir().unwrap_or_default();
        if !config.enabled {
            // A worker that is turned off must start even with placeholders in its variables.
            return (config, Ok(()));
        }
        let validity = validity.and_then(|()| check_combination(&config));
        (config, validity)
    }

    /// Assigns every setting that is given, and returns the first error among them.
    fn combine(&self, environment: Environment) -> (Config, Result) {
        let mut config = Config { framework: self.default_framework.clone(), ..Config::default() };
        let mut validity = Ok(());
        for setting in SETTINGS {
            if let Some(value) = self.given_value(setting.key, &environment) {
                let assigned = assign(&mut config, setting, value);
                validity = validity.and(assigned);
            }
        }
        config.warnings.extend(unknown_variable_warnings(&environment));
        config.environment = environment;
        (config, validity)
    }

    /// Returns what code gives for a setting, or else what its variable gives.
    fn given_value<'a>(&'a self, key: &str, environment: &'a Environment) -> Option<&'a OsStr> {
        if let Some(value) = self.values.get(key) {
            return Some(value.as_ref());
        }
        let code_gives_token = TOKEN_KEYS.iter().any(|key| self.values.contains_key(key));
        if code_gives_token && TOKEN_KEYS.contains(&key) {
            return None;
        }
        environment.setting(key).map(|(_, value)| value)
    }
}

impl Setting {
    /// Returns whether a variable gives this setting now. An empty one does not.
    pub fn is_in_environment(&self) -> bool {
        capture_environment().setting(self.key).is_some()
    }
}

fn capture_environment() -> Environment {
    Environment::capture(SETTINGS.iter().map(|setting| setting.key))
}

/// Applies the rules that hold for every value, and then the setting's own parser.
fn assign(config: &mut Config, setting: &Setting, value: &OsStr) -> Result {
    let Some(text) = value.to_str().map(str::trim) else {
        return Err(complaint(setting.key, "is not valid UTF-8"));
    };
    if text.is_empty() {
        return Ok(());
    }
    if text.len() > MAX_VALUE_BYTES {
        return Err(complaint(setting.key, "is longer than 16 KiB"));
    }
    match (setting.assign)(config, text) {
        // The quotes are the likely cause, whatever the parser made of them.
        Err(_) if is_quoted(text) => Err(complaint(setting.key, QUOTED)),
        Err(why) => Err(complaint(setting.key, why)),
        Ok(()) => {
            if is_quoted(text) {
                config.warnings.push(complaint(setting.key, QUOTED).message);
            }
            Ok(())
        }
    }
}

/// Checks for settings that are required, or that need or exclude each other.
fn check_combination(config: &Config) -> Result {
    let missing = |key| match misspelt_variable(&config.environment, key) {
        Some(name) => complaint(key, format_args!("is required; {name} is not that variable")),
        None => complaint(key, "is required"),
    };
    if config.core_url.is_none() {
        Err(missing("core-url"))
    } else if config.worker_name.is_none() {
        Err(missing("worker-name"))
    } else if config.core_token.is_some() && config.core_token_file.is_some() {
        Err(complaint("core-token", "and core-token-file are both set; keep one"))
    } else if config.client_key_file.is_some() && config.client_cert_file.is_none() {
        Err(complaint("client-cert-file", "is required with client-key-file"))
    } else if config.client_cert_file.is_some() && config.client_key_file.is_none() {
        Err(complaint("client-key-file", "is required with client-cert-file"))
    } else {
        Ok(())
    }
}
