//! Puts together the variables that a job is launched with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use crate::file::job_spec::JobSpec;
use crate::program::env_file;
use crate::program::job_user::JobUser;

pub type Environment = BTreeMap<OsString, OsString>;

/// Each source beats those before it: the command's own variables, the user, the files, and `env`.
pub fn build(
    spec: &JobSpec,
    user: Option<&JobUser>,
    name: &str,
    run_id: &str,
) -> Result<Environment, String> {
    let mut variables: Environment =
        std::env::vars_os().filter(|(name, _)| !is_hidden_from_jobs(name)).collect();
    variables.entry("PYTHONUNBUFFERED".into()).or_insert("1".into());
    variables.insert("PWD".into(), without_dots(&spec.dir).into());
    if let Some(user) = user {
        variables.insert("HOME".into(), user.home.clone().into());
        variables.insert("USER".into(), user.name.clone().into());
        variables.insert("LOGNAME".into(), user.name.clone().into());
    }
    for path in &spec.env_files {
        variables.extend(env_file::read(path)?);
    }
    // `env` can refer to these, but cannot replace them.
    let of_the_run = [("SYNAPSYS_RUN_ID", run_id), ("SYNAPSYS_PROCESS_NAME", name)]
        .map(|(name, value)| (OsString::from(name), OsString::from(value)));
    variables.extend(of_the_run.clone());
    let expanded: Environment =
        spec.env.iter().map(|(name, value)| (name.into(), expand(value, &variables))).collect();
    variables.extend(expanded);
    variables.extend(of_the_run);
    Ok(variables)
}

/// A job must not learn the token, or speak to the service manager in the command's name.
fn is_hidden_from_jobs(variable: &OsStr) -> bool {
    let name = variable.as_encoded_bytes().to_ascii_uppercase();
    name.starts_with(b"SYNAPSYS") || name.starts_with(b"WATCHDOG_") || name == b"NOTIFY_SOCKET"
}

/// `PWD` may hold links, but no `.` or `..`.
fn without_dots(dir: &Path) -> PathBuf {
    if dir.components().any(|part| part == Component::ParentDir) {
        dir.canonicalize().unwrap_or_else(|_| dir.into())
    } else {
        dir.components().collect()
    }
}

/// Replaces `$NAME` and `${NAME}` where that variable is set. Every other `$` stays.
fn expand(value: &str, variables: &Environment) -> OsString {
    let mut pieces = value.split('$');
    let mut expanded = OsString::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (name, rest) = match piece.strip_prefix('{') {
            Some(inner) => inner.split_once('}').unwrap_or_default(),
            None => {
                let end = piece.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
                piece.split_at(end.unwrap_or(piece.len()))
            }
        };
        match variables.get(OsStr::new(name)) {
            Some(found) => expanded.extend([found.as_os_str(), rest.as_ref()]),
            None => expanded.extend([OsStr::new("$"), piece.as_ref()]),
        }
    }
    expanded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_variable_that_is_set_is_expanded() {
        let variables = [("A", "1"), ("EMPTY", ""), ("AGAIN", "$A")];
        let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
        for (value, expected) in
            [("bin:$A:${A}b", "bin:1:1b"), ("$A$A.é", "11.é"), ("<$EMPTY>", "<>"), ("$AGAIN", "$A")]
        {
            assert_eq!(expand(value, &variables), expected);
        }
        for value in ["$Ab", "${B}", "${A", "${}", "${A:-2}", "pa$$word$", "$(date)", "$é"] {
            assert_eq!(expand(value, &variables), value);
        }
    }
}
