//! One run of a job: its launches, its stop, and what its end means.

use std::ffi::OsStr;
use std::io;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use humantime::format_duration;
use rustix::process::{Pid, WaitStatus};
use synapsys::{HostedRun, ProcessType, Stopper, Stream};

use crate::console::Console;
use crate::guard::{Guard, Ward};
use crate::job::{Job, name_of};
use crate::relay::Relay;
use crate::sys::{self, Group};

/// A service manager signals the jobs and the command together, and a job may be first to die. So
/// an end that a shutdown would explain waits this long for one.
const SHUTDOWN_MAY_FOLLOW: Duration = Duration::from_secs(1);
/// A member whose parent has left the group dies without a signal to us.
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const QUICK: Duration = Duration::from_secs(60);
const MOST_QUICK_EXITS: u32 = 5;

/// What launches need, and leave behind.
pub struct Launchpad {
    pub relays: Vec<Relay>,
    pub stdout: Arc<Console>,
    pub stderr: Arc<Console>,
    pub guard: Guard,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Code(i32),
    Signal(i32),
}

struct Launch {
    group: Group,
    ward: Ward,
    began: Instant,
    /// How the leader ended, and when. Others of its group may live on.
    exit: Option<(Exit, Instant)>,
    /// Set when the group gets the stop signal.
    kill_at: Option<Instant>,
    /// The leader was alive then.
    was_stopped: bool,
    was_killed: bool,
}

enum Stage {
    Due(Instant),
    Launched(Launch),
    /// It ended by itself, and the group is empty.
    Lingering(Exit, Instant),
}

pub struct Execution {
    run: HostedRun,
    /// As it was when the run began.
    pub job: Arc<Job>,
    stage: Stage,
    timeout_at: Option<Instant>,
    has_timed_out: bool,
    /// When the shutdown can wait no longer.
    kill_by: Option<Instant>,
    quick_exits: u32,
}

/// When to look again, if no signal or event comes first; or how the run has ended.
pub enum Progress {
    Pending(Option<Instant>),
    Ended(Result<(), String>),
}

impl Execution {
    pub fn new(run: HostedRun, job: Arc<Job>, now: Instant) -> Self {
        let (stage, timeout_at) = (Stage::Due(now), job.timeout.map(|timeout| now + timeout));
        Self { run, job, stage, timeout_at, has_timed_out: false, kill_by: None, quick_exits: 0 }
    }

    pub fn kill_by(&mut self, deadline: Instant) {
        self.kill_by = self.kill_by.into_iter().chain([deadline]).min();
    }

    pub fn child_ended(&mut self, pid: Pid, status: WaitStatus, now: Instant) {
        if let Stage::Launched(launch) = &mut self.stage
            && launch.group.0 == pid
        {
            let exit = status.terminating_signal().map(Exit::Signal);
            launch.exit = exit.or(status.exit_status().map(Exit::Code)).map(|exit| (exit, now));
        }
    }

    pub fn report(&self, verdict: Result<(), String>) {
        let _ = verdict.map_or_else(|why| self.run.fail(why), |()| self.run.complete());
    }

    pub fn advance(&mut self, pad: &mut Launchpad, now: Instant) -> Progress {
        let is_over = matches!(
            self.stage,
            Stage::Lingering(..) | Stage::Launched(Launch { exit: Some(_), .. })
        );
        if self.timeout_at.take_if(|at| *at <= now).is_some() && (self.job.restart || !is_over) {
            self.has_timed_out = !self.run.should_stop();
            let _ = self.run.request_stop();
        }
        let progress = match self.stage {
            Stage::Due(_) if self.run.should_stop() => Progress::Ended(Ok(())),
            Stage::Due(at) if now < at => Progress::Pending(Some(at)),
            Stage::Due(_) => self.launch(pad, now),
            Stage::Launched(_) => self.watch_group(pad, now),
            Stage::Lingering(exit, until) => self.judge_own_end(exit, until, now),
        };
        match progress {
            Progress::Pending(at) => Progress::Pending(at.into_iter().chain(self.timeout_at).min()),
            Progress::Ended(_) if self.has_timed_out => {
                let limit = format_duration(self.job.timeout.unwrap_or_default());
                Progress::Ended(Err(format!("timed out after {limit} (timeout)")))
            }
            ended => ended,
        }
    }

    fn launch(&mut self, pad: &mut Launchpad, now: Instant) -> Progress {
        let ward = pad.guard.new_ward();
        match self.spawn(pad, ward.clone()) {
            Ok(group) => {
                let (exit, kill_at, was_stopped, was_killed) = (None, None, false, false);
                self.stage = Stage::Launched(Launch {
                    group,
                    ward,
                    began: now,
                    exit,
                    kill_at,
                    was_stopped,
                    was_killed,
                });
                Progress::Pending(None)
            }
            Err(error) => {
                ward.discharge();
                let (program, dir) = (&self.job.command[0], self.job.dir.display());
                Progress::Ended(Err(format!("cannot run {program} in {dir}: {error}")))
            }
        }
    }

    fn spawn(&self, pad: &mut Launchpad, ward: Ward) -> io::Result<Group> {
        let (out, stdout) = Relay::open(&self.run, Stream::Stdout, &pad.stdout)?;
        let (err, stderr) = Relay::open(&self.run, self.job.stderr_level, &pad.stderr)?;
        pad.relays.extend([out, err]);
        let mut command = Command::new(self.job.program());
        command
            .args(&self.job.command[1..])
            .current_dir(&self.job.dir)
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| !is_private(name)))
            .envs(&self.job.env)
            .env("SYNAPSYS_RUN_ID", self.run.id().unwrap_or(0).to_string())
            .env("SYNAPSYS_PROCESS_NAME", self.run.name())
            // An empty root has none. The pipe is closed at once, and so is as empty.
            .stdin(std::fs::File::open("/dev/null").map_or_else(|_| Stdio::piped(), Stdio::from))
            .stdout(stdout)
            .stderr(stderr);
        sys::spawn_as_group(command, ward)
    }

    fn watch_group(&mut self, pad: &mut Launchpad, now: Instant) -> Progress {
        let Stage::Launched(launch) = &mut self.stage else { return Progress::Pending(None) };
        if let Some((exit, at)) = launch.exit.filter(|_| !launch.group.signal(0)) {
            launch.ward.discharge();
            pad.relays.iter_mut().filter(|it| it.belongs_to(&self.run)).for_each(Relay::drain);
            return match (launch.was_stopped, launch.was_killed) {
                (true, true) => Progress::Ended(Err(format!(
                    "killed by SIGKILL: it did not end in time after {}",
                    name_of(self.job.stop_signal)
                ))),
                (true, false) => Progress::Ended(self.verdict_after_stop(exit)),
                (false, _) => {
                    let lasted = at - launch.began;
                    self.ended_by_itself(exit, at, lasted, now)
                }
            };
        }
        // What a job leaves behind is stopped like the job.
        if launch.kill_at.is_none() && (launch.exit.is_some() || self.run.should_stop()) {
            (launch.was_stopped, launch.kill_at) =
                (launch.exit.is_none(), Some(now + self.job.stop_grace));
            launch.group.signal(self.job.stop_signal);
            launch.group.signal(libc::SIGCONT);
        }
        let Some(kill_at) = launch.kill_at.map(|at| self.kill_by.map_or(at, |by| at.min(by)))
        else {
            return Progress::Pending(None);
        };
        if kill_at <= now {
            launch.was_killed |= launch.group.signal(libc::SIGKILL);
        }
        Progress::Pending(Some(
            Some(kill_at)
                .filter(|&at| at > now)
                .unwrap_or(now + BETWEEN_LOOKS)
                .min(now + BETWEEN_LOOKS),
        ))
    }

    fn ended_by_itself(
        &mut self,
        exit: Exit,
        at: Instant,
        lasted: Duration,
        now: Instant,
    ) -> Progress {
        self.quick_exits = if lasted < QUICK { self.quick_exits + 1 } else { 0 };
        if self.job.restart && self.quick_exits < MOST_QUICK_EXITS && !self.run.should_stop() {
            let pause = FIRST_PAUSE * 2_u32.pow(self.quick_exits.saturating_sub(1));
            let line = format!(
                "[Synapsys] {}; launching it again in {}\n",
                describe(exit),
                format_duration(pause)
            );
            let _ = self.run.write(Stream::Stderr, line.as_bytes());
            self.stage = Stage::Due(now + pause);
            return Progress::Pending(Some(now + pause));
        }
        self.stage = Stage::Lingering(exit, at + SHUTDOWN_MAY_FOLLOW);
        self.judge_own_end(exit, at + SHUTDOWN_MAY_FOLLOW, now)
    }

    fn judge_own_end(&self, exit: Exit, until: Instant, now: Instant) -> Progress {
        let is_ok = |code| self.job.ok_exit_codes.iter().any(|&ok| i32::from(ok) == code);
        let verdict = match exit {
            _ if self.quick_exits >= MOST_QUICK_EXITS => {
                Err(format!("{}, and that makes five quick exits in a row", describe(exit)))
            }
            Exit::Code(code) if is_ok(code) => Ok(()),
            _ => Err(describe(exit)),
        };
        let would_differ = verdict.is_err() || self.job.kind == ProcessType::Endless;
        match self.run.stopper() {
            Some(Stopper::Shutdown) if now < until => {
                Progress::Ended(self.verdict_after_stop(exit))
            }
            Some(_) if self.job.restart => Progress::Ended(Ok(())),
            None if would_differ && now < until => Progress::Pending(Some(until)),
            _ => Progress::Ended(verdict),
        }
    }

    fn verdict_after_stop(&self, exit: Exit) -> Result<(), String> {
        let is_shutdown = self.run.stopper() == Some(Stopper::Shutdown);
        match exit {
            Exit::Code(_) => Ok(()),
            Exit::Signal(signal) if signal == self.job.stop_signal => Ok(()),
            Exit::Signal(libc::SIGTERM) if is_shutdown => Ok(()),
            Exit::Signal(_) => Err(describe(exit)),
        }
    }
}

fn describe(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exit status {code}"),
        Exit::Signal(signal) => format!("killed by {} (signal {signal})", name_of(signal)),
    }
}

/// The token, and what is meant for the command alone.
fn is_private(variable: &OsStr) -> bool {
    let name = variable.as_encoded_bytes().to_ascii_uppercase();
    name.starts_with(b"SYNAPSYS_") || name.starts_with(b"WATCHDOG_") || name == b"NOTIFY_SOCKET"
}
