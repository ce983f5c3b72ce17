//! `synapsys run`: one loop over the worker's events, signals, and the jobs' pipes.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{WaitOptions, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use synapsys::{ErrorKind, Event, Level, Worker};

use crate::console::Console;
use crate::execution::{Execution, Launchpad, Progress};
use crate::failure::Result;
use crate::file::File;
use crate::guard::Guard;
use crate::job::Job;
use crate::systemd::{self, Watchdog};
use crate::{check, settings, sys};

const BEYOND_THE_LONGEST_GRACE: Duration = Duration::from_secs(2);
const WAITING_FOR_THE_LAST_OWNER: Duration = Duration::from_millis(20);

pub fn run(path: &Path) -> Result {
    sys::prepare_to_supervise();
    let file = File::read_with_jobs(path)?;
    let worker = settings::worker(&file)?;
    let config = worker.config()?;
    let guard = Guard::start(config.state_file("jobs"))?;
    if config.fail_fast {
        // The library's own check leaves the token out.
        check::findings(&file, &worker).try_for_each(|(_, outcome)| outcome.map(drop))?;
    }
    for (name, job) in &file.jobs {
        worker.register(synapsys::Job::hosted(name, job.kind))?;
    }
    let (reader, writer) = UnixStream::pair()?;
    let signals =
        SignalDelivery::with_pipe(reader, writer, SignalOnly, [SIGCHLD, SIGHUP, SIGINT, SIGTERM])?;
    let (stdout, stderr) = (Console::open(io::stdout())?, Console::open(io::stderr())?);
    worker.begin_start().map_err(|error| settings::locate(&file, error))?;

    let mut supervisor = Supervisor {
        worker: &worker,
        path,
        jobs: file.jobs.clone(),
        file,
        signals,
        offered: VecDeque::new(),
        executions: Vec::new(),
        pad: Launchpad { relays: Vec::new(), stdout, stderr, guard },
        watchdog: Watchdog::asked_for(),
        is_shutting_down: false,
    };
    let outcome = supervisor.serve();
    supervisor.finish_copies();
    outcome
}

struct Supervisor<'a> {
    worker: &'a Worker,
    path: &'a Path,
    /// As it was at the start.
    file: File,
    jobs: BTreeMap<String, Arc<Job>>,
    signals: SignalDelivery<UnixStream, SignalOnly>,
    offered: VecDeque<Arc<str>>,
    executions: Vec<Execution>,
    pad: Launchpad,
    watchdog: Option<Watchdog>,
    is_shutting_down: bool,
}

impl Supervisor<'_> {
    fn serve(&mut self) -> Result {
        let mut scratch = vec![0; 64 * 1024];
        loop {
            self.take_signals()?;
            while let Ok(event) = self.worker.next_event(Duration::ZERO) {
                match event {
                    Event::Start(name) => self.offered.push_back(name),
                    Event::Started(Ok(())) => systemd::ready(),
                    Event::Started(Err(error)) if error.kind() != ErrorKind::State => {
                        return Err(settings::locate(&self.file, error));
                    }
                    Event::Finished(_) => return Ok(()),
                    _ => {}
                }
            }
            let deadline = [self.take_starts(), self.advance_executions(), self.tend_watchdog()];
            self.relay_until(deadline.into_iter().flatten().min(), &mut scratch)?;
        }
    }

    /// Returns at the deadline, or when there is a signal or an event.
    fn relay_until(&mut self, deadline: Option<Instant>, scratch: &mut [u8]) -> Result {
        let events = sys::event_descriptor(self.worker)?;
        loop {
            let relays = self.pad.relays.iter().map(|relay| PollFd::new(relay, PollFlags::IN));
            let ours = [
                PollFd::new(&events, PollFlags::IN),
                PollFd::new(self.signals.get_read(), PollFlags::IN),
            ];
            let mut watched: Vec<_> = ours.into_iter().chain(relays).collect();
            let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
            let _ =
                poll(&mut watched, left.and_then(|left| Timespec::try_from(left).ok()).as_ref());
            let ready: Vec<_> = watched.iter().map(|it| !it.revents().is_empty()).collect();
            let mut is_ready = ready[2..].iter();
            self.pad
                .relays
                .retain_mut(|relay| is_ready.next() != Some(&true) || relay.pump(scratch));
            if ready[0] || ready[1] || deadline.is_some_and(|at| at <= Instant::now()) {
                return Ok(());
            }
        }
    }

    fn take_signals(&mut self) -> Result {
        for signal in self.signals.pending() {
            match signal {
                SIGCHLD => self.reap(),
                SIGHUP if self.is_shutting_down => {}
                SIGHUP => self.reload(),
                _ if self.is_shutting_down => self.kill_by(Instant::now()),
                _ => self.shut_down()?,
            }
        }
        Ok(())
    }

    /// Orphans too, since they are ours as a subreaper or as PID 1.
    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            self.executions.iter_mut().for_each(|it| it.child_ended(pid, status, Instant::now()));
            if pid == self.pad.guard.pid {
                self.say(
                    Level::Warning,
                    "the job-guard process has died, so jobs would outlive a crash of this command",
                );
            }
        }
    }

    fn shut_down(&mut self) -> Result {
        self.is_shutting_down = true;
        systemd::stopping();
        let jobs = self.jobs.values().chain(self.executions.iter().map(|it| &it.job));
        let budget = match settings::is_given(&self.file, "shutdown-timeout") {
            true => self.worker.config()?.shutdown_timeout,
            false => {
                jobs.map(|job| job.stop_grace).max().unwrap_or_default() + BEYOND_THE_LONGEST_GRACE
            }
        };
        // The library keeps a quarter, or a second, for the final beat. Dying takes a little too.
        self.kill_by(Instant::now() + budget - (budget / 3).min(Duration::from_millis(1250)));
        Ok(self.worker.begin_shutdown(budget)?)
    }

    fn kill_by(&mut self, deadline: Instant) {
        self.executions.iter_mut().for_each(|execution| execution.kill_by(deadline));
    }

    fn take_starts(&mut self) -> Option<Instant> {
        while let Some(name) = self.offered.front() {
            if !self.pad.guard.may_launch() {
                return Some(Instant::now() + WAITING_FOR_THE_LAST_OWNER);
            }
            if let Some(job) = self.jobs.get(&**name)
                && let Ok(run) = self.worker.accept(Some(name), Duration::ZERO)
            {
                self.executions.push(Execution::new(run, Arc::clone(job), Instant::now()));
            }
            self.offered.pop_front();
        }
        None
    }

    fn advance_executions(&mut self) -> Option<Instant> {
        let mut soonest = None;
        self.executions.retain_mut(|execution| {
            match execution.advance(&mut self.pad, Instant::now()) {
                Progress::Pending(at) => {
                    soonest = soonest.into_iter().chain(at).min();
                    true
                }
                Progress::Ended(verdict) => {
                    execution.report(verdict);
                    false
                }
            }
        });
        soonest
    }

    fn tend_watchdog(&mut self) -> Option<Instant> {
        let watchdog = self.watchdog.as_mut()?;
        watchdog.tend(self.worker, Instant::now());
        Some(watchdog.due)
    }

    fn reload(&mut self) {
        let mut fresh = match File::read_with_jobs(self.path) {
            Ok(file) => file,
            Err(why) => return self.say(Level::Error, format_args!("nothing was reloaded: {why}")),
        };
        if fresh.settings != self.file.settings {
            self.say(Level::Warning, "[worker] has changed, which needs a restart");
        }
        for name in self.jobs.keys().filter(|name| !fresh.jobs.contains_key(*name)) {
            let _ = self.worker.remove(name);
        }
        fresh.jobs.retain(|name, job| match self.jobs.get(name) {
            Some(old) if old.kind != job.kind => {
                self.say(
                    Level::Warning,
                    format_args!("the type of job \"{name}\" has changed, which needs a restart"),
                );
                *job = Arc::clone(old);
                true
            }
            Some(_) => true,
            None => {
                let registered = self.worker.register(synapsys::Job::hosted(name, job.kind));
                registered.inspect_err(|error| self.say(Level::Error, error)).is_ok()
            }
        });
        self.jobs = fresh.jobs;
        self.say(
            Level::Info,
            format_args!("reloaded {}; jobs: {}", self.path.display(), self.jobs.len()),
        );
    }

    fn finish_copies(&self) {
        if let lost @ 1.. = self.pad.stdout.finish() {
            self.pad.stderr.copy(
                "[Synapsys] warning",
                format!("{lost} lines for stdout were dropped: they were not read in time")
                    .as_bytes(),
            );
        }
        self.pad.stderr.finish();
    }

    fn say(&self, level: Level, message: impl std::fmt::Display) {
        let _ = self.worker.log(level, message);
    }
}
