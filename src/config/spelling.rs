//! Finds the setting that a key names, and guesses what a misspelt key or variable was meant to be.

use super::environment::{Environment, is_variable_of, variable_name};
use super::table::{SETTINGS, Setting};
use crate::error::{Kind, Result};

/// The `synapsys` command gives these to its jobs, and a job may itself be a worker.
const JOB_VARIABLES: [&str; 2] = ["SYNAPSYS_RUN_ID", "SYNAPSYS_PROCESS_NAME"];

/// Finds a setting by its key, in any letter case and with any spaces around it.
pub fn find_setting(key: &str) -> Result<&'static Setting> {
    let key = key.trim();
    if let Some(setting) = SETTINGS.iter().find(|setting| setting.key.eq_ignore_ascii_case(key)) {
        return Ok(setting);
    }
    // A user may pass `core-token=...` as the key, so what follows a separator is not repeated.
    let (key, ellipsis) = match key.split_once(['=', ':', ' ']) {
        Some((before, _)) => (before, "..."),
        None => (key, ""),
    };
    let hint = match likely_key(key) {
        Some(likely) => format!("did you mean {likely}?"),
        None => format!("the settings are {}", keys().collect::<Vec<_>>().join(", ")),
    };
    Err(Kind::Config.because(format!("unknown setting \"{key:.32}{ellipsis}\"; {hint}")))
}

/// Returns a warning for each `SYNAPSYS_` variable that is no setting, or that another beats.
pub fn unknown_variable_warnings(environment: &Environment) -> Vec<String> {
    let mut warnings = Vec::new();
    for name in unknown_variables(environment) {
        let hint = match likely_key(name) {
            Some(key) => format!("; did you mean {}?", variable_name(key)),
            None => String::new(),
        };
        warnings.push(format!("{name:.64} is not a setting, and is ignored{hint}"));
    }
    for key in keys() {
        let Some((used, _)) = environment.setting(key) else { continue };
        for name in environment.prefixed_names().filter(|name| is_variable_of(key, name)) {
            if environment.non_empty(name).is_some_and(|it| Some(it) != environment.get(used)) {
                warnings.push(format!("{name:.64} is ignored, since {used:.64} is set"));
            }
        }
    }
    warnings
}

/// Returns the name of a variable that was probably meant to set `key`, but does not.
pub fn misspelt_variable<'a>(environment: &'a Environment, key: &str) -> Option<&'a str> {
    unknown_variables(environment).find(|name| likely_key(name) == Some(key))
}

fn unknown_variables(environment: &Environment) -> impl Iterator<Item = &str> {
    environment.prefixed_names().filter(|name| {
        let is_set = environment.non_empty(name).is_some();
        let is_setting = keys().any(|key| is_variable_of(key, name));
        // Kubernetes makes variables from the name of every service, Core's included.
        let is_service_link = name.contains("_SERVICE_") || name.contains("_PORT");
        is_set && !is_setting && !is_service_link && !JOB_VARIABLES.contains(name)
    })
}

/// Returns the key that has the same letters as `typed`. Failing that, it returns the only key
/// that has them after its first word, so that `token` suggests `core-token`.
fn likely_key(typed: &str) -> Option<&'static str> {
    let letters = sorted_letters(typed);
    if let Some(key) = keys().find(|key| sorted_letters(key) == letters) {
        return Some(key);
    }
    let ends_alike = |key: &&str| match key.split_once('-') {
        Some((_, ending)) => sorted_letters(ending) == letters,
        None => false,
    };
    match keys().filter(ends_alike).collect::<Vec<_>>()[..] {
        [only] => Some(only),
        _ => None,
    }
}

/// The result is equal for names that differ only in the prefix, the letter case, the separators
/// or the order of the letters.
fn sorted_letters(name: &str) -> Vec<u8> {
    let name = name.to_ascii_lowercase();
    let mut letters: Vec<u8> =
        name.trim_start_matches("synapsys").bytes().filter(u8::is_ascii_alphabetic).collect();
    letters.sort_unstable();
    letters
}

fn keys() -> impl Iterator<Item = &'static str> {
    SETTINGS.iter().map(|setting| setting.key)
}
