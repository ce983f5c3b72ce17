//! Spawns a job's program, with its environment, its pipes and its entry in the guard.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeWriter};
use std::process::{Command, Stdio};
use std::sync::Arc;

use synapsys::{Run, Stream};

use crate::guard::Guard;
use crate::guard_entry::GuardEntry;
use crate::job_spec::JobSpec;
use crate::local_output::LocalOutput;
use crate::relay::Relay;
use crate::sys::{self, ProcessGroup};

/// What all launches share.
pub struct Spawner {
    /// Each launch adds two. They are kept here because a pipe can outlive its run.
    pub relays: Vec<Relay>,
    pub stdout: Arc<LocalOutput>,
    pub stderr: Arc<LocalOutput>,
    pub guard: Guard,
}

impl Spawner {
    /// The caller must remove the entry once the group is empty.
    pub fn spawn(&mut self, spec: &JobSpec, run: &Run) -> io::Result<(ProcessGroup, GuardEntry)> {
        let (stdout_relay, stdout) = Relay::open(run, Stream::Stdout, &self.stdout)?;
        let (stderr_relay, stderr) = Relay::open(run, spec.stderr_level, &self.stderr)?;
        self.relays.extend([stdout_relay, stderr_relay]);

        let entry = self.guard.new_entry();
        match sys::spawn_as_group(build_command(spec, run, stdout, stderr), entry.clone()) {
            Ok(group) => Ok((group, entry)),
            Err(error) => {
                // The child adds itself before its `exec`, which is what usually fails.
                entry.remove();
                Err(error)
            }
        }
    }

    /// Passes on what is in the run's pipes now, so that it comes before the run's last state.
    pub fn drain_relays_of(&mut self, run: &Run) {
        for relay in &mut self.relays {
            if relay.belongs_to(run) {
                relay.drain();
            }
        }
    }
}

fn build_command(spec: &JobSpec, run: &Run, stdout: PipeWriter, stderr: PipeWriter) -> Command {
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
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr);
    command
}

/// A job must not learn the token, or speak to the service manager in the command's name.
fn is_hidden_from_jobs(variable: &OsStr) -> bool {
    let name = variable.as_encoded_bytes().to_ascii_uppercase();
    name.starts_with(b"SYNAPSYS") || name.starts_with(b"WATCHDOG_") || name == b"NOTIFY_SOCKET"
}
