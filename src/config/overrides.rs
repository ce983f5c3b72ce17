//! What a program has said about its settings, and how that combines with the environment.

use std::collections::BTreeMap;

use super::{Config, Environment, complaint, keys, known_key, variable};
use crate::error::{Kind, Result};

const TOKEN_KEYS: [&str; 2] = ["core-token", "core-token-file"];

#[derive(Clone, Default)]
pub struct Overrides {
    /// Each one valid on its own.
    values: BTreeMap<&'static str, String>,
    default_framework: String,
    fixed: Option<Environment>,
}

impl Overrides {
    pub fn for_framework(framework: &str) -> Self {
        Self { default_framework: framework.into(), ..Self::default() }
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result {
        if known_key(key).is_err() && known_key(value).is_ok() {
            return Err(Kind::Config.because("the key and the value of a setting are swapped"));
        }
        let (key, value) = (known_key(key)?, value.trim());
        if value.is_empty() {
            self.values.remove(key);
        } else {
            Config::default().assign(key, value).map_err(|why| complaint(key, why))?;
            self.values.insert(key, value.into());
        }
        Ok(())
    }

    pub fn fix_environment(&mut self) -> Result {
        let environment = self.fixed.insert(Environment::capture()).clone();
        self.combine(environment).1
    }

    /// The best reading of the settings, and the first thing wrong with it.
    pub fn resolve(&self) -> (Config, Result) {
        self.resolve_in(Environment::capture().with_settings_of(self.fixed.as_ref()))
    }

    pub(super) fn resolve_in(&self, environment: Environment) -> (Config, Result) {
        let (mut config, verdict) = self.combine(environment);
        config.folder = std::env::current_dir().unwrap_or_default();
        let verdict =
            if config.enabled { verdict.and_then(|()| config.check_together()) } else { Ok(()) };
        (config, verdict)
    }

    fn combine(&self, environment: Environment) -> (Config, Result) {
        let token_is_set = TOKEN_KEYS.iter().any(|key| self.values.contains_key(key));
        let mut config = Config { framework: self.default_framework.clone(), ..Config::default() };
        let mut verdict = Ok(());
        for key in keys() {
            let value = match self.values.get(key) {
                Some(value) => value.as_ref(),
                None if token_is_set && TOKEN_KEYS.contains(&key) => continue,
                None => environment.get(&variable(key)).unwrap_or_default(),
            };
            let assigned = match value.to_str().map(str::trim) {
                Some("") => Ok(()),
                Some(text) => config.assign(key, text),
                None => Err("is not valid UTF-8"),
            };
            verdict = verdict.and(assigned.map_err(|why| complaint(key, why)));
        }
        config.warnings.extend(environment.strays());
        config.environment = environment;
        let verdict = if config.enabled { verdict } else { Ok(()) };
        (config, verdict)
    }
}
