//! Spawns a job's program, with its environment, its pipes and its entry in the guard.

use std::io;
use std::sync::Arc;

use synapsys::{Run, Stream};

use crate::guard::Guard;
use crate::guard_entry::GuardEntry;
use crate::job_command::build_command;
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

        let mut command = build_command(spec, run)?;
        command.stdout(stdout).stderr(stderr);
        let entry = self.guard.new_entry();
        match sys::spawn_as_group(command, entry.clone()) {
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
