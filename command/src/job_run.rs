//! One run of a job: when it is launched and launched again, and whether it has failed.
//!
//! Nothing here waits. The supervisor calls [`JobRun::advance`] after every signal and event, and
//! at the time that the last call asked for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use humantime::format_duration;
use rustix::process::{Pid, WaitStatus};
use synapsys::{HostedRun, ProcessType, Stopper, Stream};

use crate::confirmation::{Answer, Confirmation};
use crate::file::job_spec::{JobSpec, Restart};
use crate::processes::exit::Exit;
use crate::processes::launch::{Launch, LaunchEnd};
use crate::program::job_check::explain_failed_launch;
use crate::restart::RestartPolicy;
use crate::signal_names::signal_name;
use crate::spawner::Spawner;
use crate::verdict::{self, Verdict};

/// A service manager signals the jobs and the command together, and a job may be first to die. So
/// an endless job's exit waits this long for a shutdown to explain it before it is reported.
const WAIT_FOR_SHUTDOWN: Duration = Duration::from_secs(1);

enum Stage {
    /// The job is launched once its start is acknowledged, and Core has had time to hear of that.
    Confirming(Confirmation),
    /// No process exists, and the job is to be launched again at this time.
    AwaitingRelaunch {
        at: Instant,
        /// Why the last launch ended, or failed.
        why: String,
    },
    Launched(Box<Launch>),
    /// The job ended by itself and its session is empty. See [`WAIT_FOR_SHUTDOWN`].
    AwaitingShutdown {
        exit: Exit,
        until: Instant,
    },
}

pub enum Progress {
    /// The run goes on. If there is a time, it must be advanced then, even if nothing has happened.
    Pending(Option<Instant>),
    Ended(Verdict),
}

pub struct JobRun {
    /// The library's side of this run.
    run: HostedRun,
    /// The job as it was when the run began. A reload does not change it.
    pub spec: Arc<JobSpec>,
    stage: Stage,
    /// The job's `timeout` falls due at this time, counted from its first launch. It is cleared
    /// once it has.
    timeout_at: Option<Instant>,
    has_timed_out: bool,
    /// During a shutdown, the job is killed at this time, even if its grace is not over.
    kill_deadline: Option<Instant>,
    restart_policy: RestartPolicy,
    launches: u64,
    /// This waits to be taken for the command's own log.
    warning: Option<String>,
}

impl JobRun {
    pub fn new(run: HostedRun, spec: Arc<JobSpec>, confirmation: Confirmation) -> Self {
        Self {
            run,
            stage: Stage::Confirming(confirmation),
            timeout_at: None,
            restart_policy: RestartPolicy::new(spec.restart),
            spec,
            has_timed_out: false,
            kill_deadline: None,
            launches: 0,
            warning: None,
        }
    }

    pub fn awaits_first_launch(&self) -> bool {
        matches!(self.stage, Stage::Confirming(_))
    }

    /// Returns the id of the job's program, while that runs.
    pub fn pid(&self) -> Option<Pid> {
        match &self.stage {
            Stage::Launched(launch) if !launch.has_leader_ended() => Some(launch.leader()),
            _ => None,
        }
    }

    /// While the job waits to be launched again, returns when that is due, and why.
    pub fn awaited_relaunch(&self) -> Option<(Instant, &str)> {
        match &self.stage {
            Stage::AwaitingRelaunch { at, why } => Some((*at, why)),
            _ => None,
        }
    }

    /// Returns how often the job has been launched in this run.
    pub fn launches(&self) -> u64 {
        self.launches
    }

    /// Returns what the command's own log should say of the last [`advance`](Self::advance).
    pub fn take_warning(&mut self) -> Option<String> {
        self.warning.take()
    }

    /// Cuts the grace of a stop short at `deadline`. An earlier deadline stays.
    pub fn kill_by(&mut self, deadline: Instant) {
        self.kill_deadline = earliest([self.kill_deadline, Some(deadline)]);
    }

    /// Notes the end of a child of the command, which may or may not be this run's.
    pub fn child_ended(&mut self, pid: Pid, status: WaitStatus, now: Instant) {
        if let Stage::Launched(launch) = &mut self.stage {
            launch.child_ended(pid, status, now);
        }
    }

    /// Tells the library how the run ended.
    pub fn report(&self, verdict: Verdict) {
        // The command polls for every stop, so the library cannot tell which one cut a job short.
        self.run.set_stop_seen(matches!(verdict, Verdict::CutShort(_)));
        // This fails only if the start was withdrawn, or a shutdown has given up on the run.
        let _ = match verdict {
            Verdict::Idle => self.run.complete(),
            Verdict::Failed(reason) => self.run.fail(reason),
            Verdict::CutShort(exit) => self.run.fail_unless_stopped(exit),
        };
    }

    /// Does whatever is due.
    pub fn advance(&mut self, spawner: &mut Spawner, now: Instant) -> Progress {
        self.stop_if_timed_out(now);
        match self.advance_stage(spawner, now) {
            Progress::Pending(at) => Progress::Pending(earliest([at, self.timeout_at])),
            Progress::Ended(_) if self.has_timed_out => {
                let limit = format_duration(self.spec.timeout.unwrap_or_default());
                Progress::Ended(Verdict::Failed(format!("timed out after {limit} (timeout)")))
            }
            ended => ended,
        }
    }

    fn stop_if_timed_out(&mut self, now: Instant) {
        if self.timeout_at.is_none_or(|at| now < at) {
            return;
        }
        self.timeout_at = None;
        let has_program_ended = match &self.stage {
            Stage::Confirming(_) | Stage::AwaitingRelaunch { .. } => false,
            Stage::Launched(launch) => launch.has_leader_ended(),
            Stage::AwaitingShutdown { .. } => true,
        };
        let has_finished_in_time = has_program_ended && self.spec.restart == Restart::Never;
        if !has_finished_in_time {
            // A run that was already being stopped is judged as a stopped one.
            self.has_timed_out = !self.run.should_stop();
            let _ = self.run.request_stop();
        }
    }

    fn advance_stage(&mut self, spawner: &mut Spawner, now: Instant) -> Progress {
        match self.stage {
            Stage::Confirming(ref confirmation) => match confirmation.get() {
                Some(Answer::Acknowledged) if self.run.wait_to_begin(Duration::ZERO) => {
                    self.begin(spawner, now)
                }
                // The answer wakes the supervisor, and so does `Event::Begin`.
                None | Some(Answer::Acknowledged) => Progress::Pending(None),
                // The library has ended the run already, and takes no notice of the verdict.
                Some(Answer::Withdrawn) => Progress::Ended(Verdict::Idle),
            },
            Stage::AwaitingRelaunch { .. } if self.run.should_stop() => {
                Progress::Ended(Verdict::Idle)
            }
            Stage::AwaitingRelaunch { at, .. } if now < at => Progress::Pending(Some(at)),
            Stage::AwaitingRelaunch { .. } => self.launch(spawner, now),
            Stage::Launched(ref mut launch) => {
                if let Some(end) = launch.try_finish(&spawner.scan) {
                    spawner.drain_relays_of(&self.run);
                    return self.launch_ended(end, now);
                }
                // What a job leaves behind is stopped like the job.
                let should_stop = self.run.should_stop();
                if launch.has_leader_ended() || should_stop {
                    launch.begin_stop(&self.spec, should_stop, &spawner.scan, now);
                }
                let due = launch.kill_if_overdue(self.kill_deadline, &spawner.scan, now);
                if launch.take_refusal() {
                    let news = "a process of another user cannot be stopped without CAP_KILL";
                    let _ =
                        self.run.write(Stream::Stderr, format!("[Synapsys] {news}\n").as_bytes());
                    self.warning = Some(format!("job \"{}\": {news}", self.run.name()));
                }
                Progress::Pending(due)
            }
            Stage::AwaitingShutdown { exit, until } => self.judge_own_exit(exit, until, now),
        }
    }

    /// A progressive job that is stopped already would be signalled before it had done anything. An
    /// endless one is launched all the same, because one that has failed does not resume.
    fn begin(&mut self, spawner: &mut Spawner, now: Instant) -> Progress {
        if self.spec.kind == ProcessType::Progressive && self.run.should_stop() {
            return Progress::Ended(Verdict::Failed("stopped before it was launched".into()));
        }
        self.timeout_at = self.spec.timeout.map(|timeout| now + timeout);
        self.launch(spawner, now)
    }

    fn launch(&mut self, spawner: &mut Spawner, now: Instant) -> Progress {
        match spawner.spawn(&self.spec, &self.run) {
            Ok((session, guard_entry)) => {
                self.launches += 1;
                self.stage = Stage::Launched(Box::new(Launch::new(session, guard_entry, now)));
                // The event of a stop that came earlier will not come again.
                Progress::Pending(self.run.should_stop().then_some(now))
            }
            Err(error) => {
                let why = explain_failed_launch(self.run.name(), &self.spec, &error);
                match self.restart_policy.note_failed_launch(self.launches > 0) {
                    Some(pause) if !self.run.should_stop() => {
                        self.schedule_relaunch(&why, pause, now)
                    }
                    _ => Progress::Ended(Verdict::Failed(why)),
                }
            }
        }
    }

    fn launch_ended(&mut self, end: LaunchEnd, now: Instant) -> Progress {
        match end {
            LaunchEnd::Killed => Progress::Ended(Verdict::Failed(format!(
                "killed by SIGKILL: it did not end in time after {}",
                signal_name(self.spec.stop_signal)
            ))),
            LaunchEnd::Stopped(exit) => Progress::Ended(self.verdict_after_stop(exit)),
            LaunchEnd::ByItself { exit, at, lasted } => {
                if let Some(pause) = self.restart_policy.note_exit(lasted)
                    && !self.run.should_stop()
                {
                    return self.schedule_relaunch(&exit.to_string(), pause, now);
                }
                if self.spec.kind == ProcessType::Progressive {
                    return Progress::Ended(self.verdict_without_stop(exit));
                }
                let until = at + WAIT_FOR_SHUTDOWN;
                self.stage = Stage::AwaitingShutdown { exit, until };
                self.judge_own_exit(exit, until, now)
            }
        }
    }

    fn schedule_relaunch(&mut self, why: &str, pause: Duration, now: Instant) -> Progress {
        let news = format!("{why}; launching it again in {}", format_duration(pause));
        let _ = self.run.write(Stream::Stderr, format!("[Synapsys] {news}\n").as_bytes());
        self.warning = Some(format!("job \"{}\": {news}", self.run.name()));
        self.stage = Stage::AwaitingRelaunch { at: now + pause, why: why.into() };
        Progress::Pending(Some(now + pause))
    }

    /// Judges an endless job's exit that the command did not ask for. A shutdown before `until`
    /// explains it, and the job then resumes after a restart.
    fn judge_own_exit(&self, exit: Exit, until: Instant, now: Instant) -> Progress {
        match self.run.stopper() {
            Some(Stopper::Shutdown) if now < until => {
                Progress::Ended(self.verdict_after_stop(exit))
            }
            // With `restart` one exit is no failure, and the stop has cancelled the next launch.
            Some(_) if self.spec.restart != Restart::Never => Progress::Ended(Verdict::Idle),
            None if now < until => Progress::Pending(Some(until)),
            _ => Progress::Ended(self.verdict_without_stop(exit)),
        }
    }

    fn verdict_without_stop(&self, exit: Exit) -> Verdict {
        if self.restart_policy.has_given_up() {
            Verdict::Failed(format!("{exit}, and that makes five quick exits in a row"))
        } else {
            verdict::without_stop(&self.spec, exit)
        }
    }

    fn verdict_after_stop(&self, exit: Exit) -> Verdict {
        verdict::after_stop(&self.spec, self.run.stopper(), exit)
    }
}

/// Returns the earliest of the times that are given. `None` stands for never.
pub fn earliest(times: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    times.into_iter().flatten().min()
}
