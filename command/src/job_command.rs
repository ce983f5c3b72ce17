//! Describes one launch of a job to the system: its program, its folder and its environment.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::process::{Command, Stdio};

use synapsys::Run;

use crate::job_spec::JobSpec;

/// The caller adds stdout and stderr.
pub fn build_command(spec: &JobSpec, run: &Run) -> io::Result<Command> {
    let stdin = match File::open("/dev/null") {
        Ok(null) => Stdio::from(null),
        // A bare container may have no /dev. A pipe that is closed at once reads as empty too.
        Err(_) => Stdio::piped(),
    };
    let mut command = Command::new(spec.program());
    command
        .args(&spec.command[1..])
        .current_dir(&spec.dir)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| !is_hidden_from_jobs(name)))
        .envs(&spec.env)
        .env("SYNAPSYS_RUN_ID", run.id().unwrap_or(0).to_string())
        .env("SYNAPSYS_PROCESS_NAME", run.name())
        .stdin(stdin);
    Ok(command)
}

/// A job must not learn the token, or speak to the service manager in the command's name.
fn is_hidden_from_jobs(variable: &OsStr) -> bool {
    let name = variable.as_encoded_bytes().to_ascii_uppercase();
    name.starts_with(b"SYNAPSYS") || name.starts_with(b"WATCHDOG_") || name == b"NOTIFY_SOCKET"
}
