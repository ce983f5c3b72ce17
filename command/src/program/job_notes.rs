//! Finds what is probably a mistake in a job's table, but does not keep it from being launched.

use std::ffi::OsStr;

use crate::file::job_spec::{CommandLine, JobSpec};
use crate::program::job_environment::Environment;
use crate::program::shell;

/// `environment` is what the job would be launched with.
pub fn likely_mistakes(spec: &JobSpec, environment: &Environment) -> Vec<String> {
    let mut notes = Vec::new();
    match &spec.command {
        CommandLine::Script(script) => {
            notes.extend(shell::shortcoming(script).map(String::from));
            if shell::has_command(script, "source") {
                notes.push("/bin/sh may have no `source`; use `.`".into());
            }
            if script.contains("&>") {
                notes.push(
                    "/bin/sh may read `&>` as \"in the background\"; use `>FILE 2>&1`".into(),
                );
            }
        }
        CommandLine::Words(words) => {
            if let Some(word) =
                words.iter().find(|it| ["|", ">", ">>", "&&"].contains(&it.as_str()))
            {
                notes.push(format!("an array has no shell, so `{word}` is only an argument"));
            }
        }
    }
    for (key, value) in &spec.env {
        let expanded = environment.get(OsStr::new(key)).map(|it| it.to_string_lossy());
        let is_kept =
            |name| expanded.as_ref().is_some_and(|it| it.contains(&format!("${{{name}}}")));
        if names_in_braces(value).any(is_kept) {
            notes.push(format!("its env {key} refers to an unset variable, which is not expanded"));
        }
    }
    notes
}

/// Gives the name in each `${NAME}`.
fn names_in_braces(value: &str) -> impl Iterator<Item = &str> {
    let is_name = |name: &&str| name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    value.split("${").skip(1).filter_map(|piece| Some(piece.split_once('}')?.0)).filter(is_name)
}
