//! The runs under way, and the steps of the loop that `synapsys run` and `synapsys try` share.
//!
//! Jobs are launched and reaped on one thread, so a child cannot be reaped before its run knows it.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{WaitOptions, wait};
use synapsys::{HostedRun, Run};

use crate::confirmation::Confirmation;
use crate::file::job_spec::JobSpec;
use crate::job_run::{JobRun, Progress, earliest};
use crate::spawner::Spawner;

/// One turn of the loop launches jobs for this long, so that a thousand do not hold up a signal.
const LAUNCH_TIME_PER_TURN: Duration = Duration::from_millis(50);
/// While the jobs' output waits for a slow reader, the loop looks for room this often.
const PAUSE_FOR_READER: Duration = Duration::from_millis(10);
const READ_BUFFER_BYTES: usize = 64 * 1024;

/// A descriptor that is to end a wait, and what it is watched for.
pub type Watched<'a> = (BorrowedFd<'a>, PollFlags);

pub struct ActiveRun {
    /// The library's side of the run.
    pub run: Arc<Run>,
    pub job: JobRun,
    pub began_at: Instant,
}

pub struct Runner {
    pub runs: Vec<ActiveRun>,
    pub spawner: Spawner,
    /// These wait to be taken for the command's own log.
    pub warnings: Vec<String>,
    buffer: Vec<u8>,
}

impl Runner {
    pub fn new(spawner: Spawner) -> Self {
        Self { runs: Vec::new(), spawner, warnings: Vec::new(), buffer: vec![0; READ_BUFFER_BYTES] }
    }

    pub fn add(&mut self, run: HostedRun, spec: &Arc<JobSpec>, confirmation: Confirmation) {
        self.runs.push(ActiveRun {
            run: run.share(),
            job: JobRun::new(run, Arc::clone(spec), confirmation),
            began_at: Instant::now(),
        });
    }

    pub fn find(&self, name: &str) -> Option<&ActiveRun> {
        self.runs.iter().find(|active| active.run.name() == name)
    }

    /// This also reaps the jobs' orphans, which the command adopts as a subreaper or as PID 1.
    pub fn reap_children(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            for active in &mut self.runs {
                active.job.child_ended(pid, status, Instant::now());
            }
            self.spawner.guard.child_ended(pid);
        }
    }

    pub fn kill_runs_by(&mut self, deadline: Instant) {
        for active in &mut self.runs {
            active.job.kill_by(deadline);
        }
    }

    /// Advances every run, and reports and drops those that end. Returns when the next is due.
    pub fn advance_runs(&mut self) -> Option<Instant> {
        self.spawner.scan.expire();
        let mut next_due = self.spawner.guard.replace_if_dead(&mut self.warnings);
        let launch_until = Instant::now() + LAUNCH_TIME_PER_TURN;
        self.runs.retain_mut(|ActiveRun { job, .. }| {
            let now = Instant::now();
            let progress = if now > launch_until && job.awaits_first_launch() {
                Progress::Pending(Some(now))
            } else {
                job.advance(&mut self.spawner, now)
            };
            self.warnings.extend(job.take_warning());
            match progress {
                Progress::Pending(due) => {
                    next_due = earliest([next_due, due]);
                    true
                }
                Progress::Ended(verdict) => {
                    job.report(verdict);
                    false
                }
            }
        });
        next_due
    }

    /// Passes on the jobs' output until the deadline, or until one of `others` is ready.
    pub fn relay_output_until(&mut self, deadline: Option<Instant>, others: &[Watched]) {
        loop {
            let mut watched: Vec<PollFd> =
                others.iter().map(|(fd, flags)| PollFd::new(fd, *flags)).collect();
            let mut wake_at = deadline;
            if self.spawner.needs_pause() {
                wake_at = earliest([deadline, Some(Instant::now() + PAUSE_FOR_READER)]);
            } else {
                watched.extend(self.spawner.relays.iter().map(|it| PollFd::new(it, PollFlags::IN)));
            }
            let timeout = wake_at.and_then(|at| {
                Timespec::try_from(at.saturating_duration_since(Instant::now())).ok()
            });
            // If a signal interrupts this, nothing is ready, and the next turn finds the signal.
            let _ = poll(&mut watched, timeout.as_ref());

            let ready: Vec<bool> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
            let (ready_others, ready_relays) = ready.split_at(others.len());
            let mut ready_relays = ready_relays.iter();
            // A relay is dropped once its pipe has closed.
            self.spawner.relays.retain_mut(|relay| match ready_relays.next() {
                Some(true) => relay.read_once(&mut self.buffer),
                _ => true,
            });
            if ready_others.contains(&true) || deadline.is_some_and(|at| at <= Instant::now()) {
                return;
            }
        }
    }
}
