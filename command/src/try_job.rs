//! `synapsys try`: one job in the foreground, as a rehearsal that needs no Core and leaves no record.

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use rustix::event::PollFlags;
use signal_hook::consts::SIGINT;
use synapsys::{Run, Stopper};

use crate::confirmation::Answer;
use crate::failure::{Failure, FailureKind, Result};
use crate::file::config_file::ConfigFile;
use crate::orphans::guard::Guard;
use crate::program::job_check::explain_failed_script;
use crate::runner::Runner;
use crate::signals::{Mode, Request, Signals};
use crate::spawner::{CopyMode, Spawner};
use crate::terminal_text::escape;
use crate::{shutdown, sys};

/// Runs the job to its end, and fails if the run has.
pub fn run(path: &Path, name: &str) -> Result {
    let mut signals = Signals::install(Mode::Foreground)?;
    sys::prepare_to_supervise();
    let file = ConfigFile::read(path)?;
    let Some(spec) = file.jobs.get(name.trim()) else {
        return Err(Failure::unknown_job(name, file.jobs.keys().map(String::as_str)));
    };
    let mut runner =
        Runner::new(Spawner::new(Guard::start_without_lock()?, CopyMode::PlainAndComplete)?);
    let hosted = Run::rehearse_as(name, spec.kind);
    let run = hosted.share();
    signals.defer_to_loop();
    runner.add(hosted, spec, Arc::new(Answer::Acknowledged.into()));

    let was_killed = run_to_end(&run, &mut runner, &mut signals);
    let is_output_whole = flush(&runner.spawner, &mut signals, was_killed);
    let failure = run.transcript().and_then(|transcript| transcript.outcome?.reason);
    let message = match failure.map(|reason| explain_failed_script(name, spec, reason)) {
        Some(reason) => format!("job \"{}\" failed: {}", escape(name), escape(&reason)),
        None if is_output_whole => return Ok(()),
        None => "the job has ended, but not all of its output was read".into(),
    };
    Err(Failure::new(FailureKind::Other, message))
}

/// Returns whether a second signal has cut the grace short.
fn run_to_end(run: &Run, runner: &mut Runner, signals: &mut Signals) -> bool {
    let mut was_killed = false;
    loop {
        for request in signals.take_requests() {
            match request {
                Request::ReapChildren => runner.reap_children(),
                Request::End(SIGINT) => _ = run.rehearse_stop(Stopper::Operator),
                Request::End(_) => _ = run.rehearse_stop(Stopper::Shutdown),
                Request::Kill => {
                    was_killed = true;
                    runner.kill_runs_by(Instant::now());
                }
                Request::Reload => {}
            }
        }
        let due = runner.advance_runs();
        for warning in runner.warnings.drain(..) {
            runner.spawner.stderr.queue_message(&format!("synapsys: {}", escape(&warning)));
        }
        if runner.runs.is_empty() {
            return was_killed;
        }
        runner.relay_output_until(due, &[(signals.as_fd(), PollFlags::IN)]);
    }
}

/// A reader such as a pager may take as long as it likes, unless a signal ends the wait. Returns
/// whether everything was written.
fn flush(spawner: &Spawner, signals: &mut Signals, was_killed: bool) -> bool {
    let mut is_hurried = was_killed;
    for output in [&spawner.stdout, &spawner.stderr] {
        output.flush(None, || {
            is_hurried |= signals.take_requests().iter().any(|&it| it != Request::ReapChildren);
            is_hurried
        });
    }
    if is_hurried {
        return shutdown::flush_local_output(spawner, signals, Instant::now()) == 0;
    }
    true
}
