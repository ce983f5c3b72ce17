//! The worker that the file and the environment describe together.

use synapsys::Worker;

use crate::failure::{Failure, Result};
use crate::file::File;

const TOKEN_KEYS: [&str; 2] = ["core-token", "core-token-file"];

/// It is not started, and has no process yet.
pub fn worker(file: &File) -> Result<Worker> {
    let worker = Worker::new("shell");
    for (key, value) in file.settings.iter().filter(|(key, _)| !is_overridden(key)) {
        worker.set(key, value)?;
    }
    // Here a message that is an event would be lost.
    worker.set("log-target", "stderr")?;
    worker.check_settings().map_err(|error| locate(file, error))?;
    Ok(worker)
}

pub fn locate(file: &File, failure: impl Into<Failure>) -> Failure {
    file.locate(failure.into(), |key| !is_overridden(key))
}

pub fn is_given(file: &File, key: &str) -> bool {
    file.settings.contains_key(key) || has_variable(key)
}

fn is_overridden(key: &str) -> bool {
    has_variable(key) || (TOKEN_KEYS.contains(&key) && TOKEN_KEYS.into_iter().any(has_variable))
}

fn has_variable(key: &str) -> bool {
    let name = format!("SYNAPSYS_{}", key.to_uppercase().replace('-', "_"));
    std::env::var_os(name).is_some_and(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
}
