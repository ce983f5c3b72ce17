//! Spawns a job's program, with its environment, its pipes and its entry in the guard.

use std::io;
use std::sync::Arc;

use synapsys::{Run, Stream};

use crate::file::job_spec::JobSpec;
use crate::orphans::guard::Guard;
use crate::orphans::guard_entry::GuardEntry;
use crate::output::backlog::Source;
use crate::output::job_pipe::JobPipe;
use crate::output::local_output::{LocalOutput, WhenFull};
use crate::output::relay::{LocalCopy, Relay};
use crate::processes::proc_files::ProcessScan;
use crate::program::job_command::build_command;
use crate::sys::{self, Session};
use crate::terminal_text::escape;

/// How the jobs' output is copied to the command's own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CopyMode {
    /// For `synapsys run`: lines have a prefix, and are dropped if they are not read.
    PrefixedAndLossy,
    /// For `synapsys try`. The relays must not be read while [`Spawner::needs_pause`] says so.
    PlainAndComplete,
}

/// What all launches share.
pub struct Spawner {
    /// Each launch adds two. They are kept here because a pipe can outlive its run.
    pub relays: Vec<Relay>,
    pub stdout: Arc<LocalOutput>,
    pub stderr: Arc<LocalOutput>,
    pub guard: Guard,
    /// The loop must expire this in each turn.
    pub scan: ProcessScan,
    copy_mode: CopyMode,
}

impl Spawner {
    pub fn new(guard: Guard, copy_mode: CopyMode) -> io::Result<Self> {
        let (stdout, stderr) = LocalOutput::start_both(match copy_mode {
            CopyMode::PrefixedAndLossy => WhenFull::Drop,
            CopyMode::PlainAndComplete => WhenFull::Keep,
        })?;
        Ok(Self {
            relays: Vec::new(),
            stdout,
            stderr,
            guard,
            scan: ProcessScan::default(),
            copy_mode,
        })
    }

    pub fn needs_pause(&self) -> bool {
        self.stdout.needs_pause() || self.stderr.needs_pause()
    }

    /// The caller must remove the entry once the session is empty.
    pub fn spawn(&mut self, spec: &JobSpec, run: &Run) -> io::Result<(Session, GuardEntry)> {
        let (mut command, owner) = build_command(spec, run)?;
        let stdout = if spec.tty { JobPipe::terminal()? } else { JobPipe::plain()? };
        let stderr = JobPipe::plain()?;
        if let Some((uid, gid)) = owner {
            for pipe in [&stdout, &stderr] {
                // If this is refused, the job can still write. It only cannot open /dev/stdout.
                let _ = std::os::unix::fs::fchown(&pipe.writer, Some(uid), Some(gid));
            }
        }
        command.stdout(stdout.writer).stderr(stderr.writer);

        let has_prefix = self.copy_mode == CopyMode::PrefixedAndLossy && spec.prefix;
        let prefix = if has_prefix { format!("{}: ", escape(run.name())) } else { String::new() };
        for (reader, stream, output) in [
            (stdout.reader, Stream::Stdout, &self.stdout),
            (stderr.reader, spec.stderr_level, &self.stderr),
        ] {
            let copy =
                LocalCopy { output: Arc::clone(output), source: Source::new(prefix.clone()) };
            self.relays.push(Relay::new(reader, run, stream, copy));
        }

        let entry = self.guard.new_entry(run);
        match sys::spawn_as_session(command, entry.clone()) {
            Ok(session) => Ok((session, entry)),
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
