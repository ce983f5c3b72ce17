//! Combines the file's `[worker]` table with the environment.
//!
//! For the command a variable beats the file, but in the library `set` beats a variable. So a
//! setting from the file is given to the library only if no variable overrides it.

use std::path::Path;

use synapsys::{SETTINGS, Worker};

use crate::failure::{Failure, Result};
use crate::file::config_file::ConfigFile;

/// These are two ways to give one thing, so either variable overrides both keys.
const TOKEN_KEYS: [&str; 2] = ["core-token", "core-token-file"];

/// Makes a worker whose settings have been checked. It is not started, and has no job yet.
pub fn new_worker(file: &ConfigFile) -> Result<Worker> {
    let worker = Worker::new("shell");
    for (key, value) in &file.settings {
        if !is_overridden(key) {
            // The record must stay beside its lock when a link in the path is moved.
            let real_path = if key == "state-dir" { without_links(value) } else { None };
            worker.set(key, real_path.as_ref().unwrap_or(value))?;
        }
    }
    // The supervisor ignores log events, so with `log-target=events` messages would be lost.
    worker.set("log-target", "stderr")?;
    worker.check_settings().map_err(|error| add_location(file, error))?;
    Ok(worker)
}

/// Resolves the links in as much of an absolute path as exists.
fn without_links(path: &str) -> Option<String> {
    let path = Some(Path::new(path)).filter(|path| path.is_absolute())?;
    let (part, mut real) = path.ancestors().find_map(|it| Some((it, it.canonicalize().ok()?)))?;
    real.extend(path.strip_prefix(part).ok()?);
    real.into_os_string().into_string().ok()
}

/// Adds the file's name and line to a failure, if it is about a setting that came from the file.
/// One about a setting that is given nowhere gets the file's name.
pub fn add_location(file: &ConfigFile, failure: impl Into<Failure>) -> Failure {
    let failure = failure.into();
    // The library begins a message about a setting with that setting's key.
    let key = failure.message.split(' ').next().unwrap_or_default();
    let is_missing = SETTINGS.iter().any(|it| it.key == key) && !is_overridden(key);
    match file.line_of_setting(key) {
        Some(line) if !is_overridden(key) => file.failure_at(Some(line), &failure),
        None if is_missing && !file.path.as_os_str().is_empty() => file.failure_at(None, &failure),
        _ => failure,
    }
}

/// Returns whether the user has set a setting, in the file or in the environment.
pub fn is_given(file: &ConfigFile, key: &str) -> bool {
    file.settings.contains_key(key) || has_variable(key)
}

fn is_overridden(key: &str) -> bool {
    if TOKEN_KEYS.contains(&key) {
        TOKEN_KEYS.into_iter().any(has_variable)
    } else {
        has_variable(key)
    }
}

fn has_variable(key: &str) -> bool {
    SETTINGS.iter().any(|setting| setting.key == key && setting.is_in_environment())
}
