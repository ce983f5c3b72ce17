//! `synapsys run`: one loop over the worker's events, the command's signals and the jobs' pipes.
//!
//! The library sends the beats from its own thread, and offers each start as an event. Jobs are
//! launched and reaped on this one thread, so a child cannot be reaped before its run knows it.

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{WaitOptions, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;
use synapsys::{ErrorKind, Event, Job, Level, Worker};

use crate::config_file::ConfigFile;
use crate::confirmation::Confirmer;
use crate::failure::Result;
use crate::guard::Guard;
use crate::job_run::{JobRun, Progress, earliest};
use crate::job_spec::JobSpec;
use crate::reload::reload_jobs;
use crate::spawner::Spawner;
use crate::systemd::{self, Watchdog};
use crate::{diagnosis, settings, sys};

/// The default budget of a shutdown is the longest `stop-grace` plus this.
const BUDGET_BEYOND_GRACE: Duration = Duration::from_secs(2);
/// The library keeps a quarter of the budget, or a second at most, for the final beat. Jobs are
/// killed a little before that, since dying takes time too: a third of the budget, or this at most.
const MAX_RESERVE_AFTER_KILL: Duration = Duration::from_millis(1250);
/// While an earlier owner's guard holds the lock, it is tried this often.
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// One turn of the loop launches jobs for this long, so that a thousand do not hold up a signal.
const LAUNCH_TIME_PER_TURN: Duration = Duration::from_millis(50);
const READ_BUFFER_BYTES: usize = 64 * 1024;

/// Serves the jobs of the file until a shutdown has finished.
pub fn run(path: &Path) -> Result {
    sys::prepare_to_supervise();
    let file = ConfigFile::read_with_jobs(path)?;
    let worker = settings::new_worker(&file)?;
    let config = worker.config()?;
    let guard = Guard::start(&config)?;
    if config.fail_fast {
        // The library's own `fail-fast` does not try the token, which has an exit status here.
        for finding in diagnosis::diagnose(&file, &worker) {
            finding.result?;
        }
    }
    for (name, spec) in &file.jobs {
        worker.register(Job::hosted(name, spec.kind))?;
    }
    let (reader, writer) = UnixStream::pair()?;
    // A byte on the signals' pipe makes the loop turn, as a signal does.
    let confirmer = Confirmer::new(writer.try_clone()?)?;
    let signals =
        SignalDelivery::with_pipe(reader, writer, SignalOnly, [SIGCHLD, SIGHUP, SIGINT, SIGTERM])?;
    let spawner = Spawner::new(guard)?;
    worker.begin_start().map_err(|error| settings::add_location(&file, error))?;

    let mut supervisor = Supervisor {
        worker: &worker,
        jobs: file.jobs.clone(),
        file_at_start: file,
        signals,
        confirmer,
        offered_starts: VecDeque::new(),
        runs: Vec::new(),
        spawner,
        watchdog: Watchdog::from_environment(),
        is_shutting_down: false,
    };
    let result = supervisor.serve();
    supervisor.flush_local_output();
    result
}

struct Supervisor<'a> {
    worker: &'a Worker,
    /// The settings come from this. A reload changes only `jobs`.
    file_at_start: ConfigFile,
    jobs: BTreeMap<String, Arc<JobSpec>>,
    signals: SignalDelivery<UnixStream, SignalOnly>,
    confirmer: Arc<Confirmer>,
    /// The names of the jobs whose starts the library has offered, and which are not yet accepted.
    offered_starts: VecDeque<Arc<str>>,
    runs: Vec<JobRun>,
    spawner: Spawner,
    watchdog: Option<Watchdog>,
    is_shutting_down: bool,
}

impl Supervisor<'_> {
    fn serve(&mut self) -> Result {
        let mut buffer = vec![0; READ_BUFFER_BYTES];
        loop {
            self.handle_signals()?;
            while let Ok(event) = self.worker.next_event(Duration::ZERO) {
                match event {
                    Event::Start(name) => self.offered_starts.push_back(name),
                    Event::Started(Ok(())) => systemd::notify_ready(),
                    // `State` means only that a shutdown overtook the worker's start.
                    Event::Started(Err(error)) if error.kind() != ErrorKind::State => {
                        return Err(settings::add_location(&self.file_at_start, error));
                    }
                    Event::Finished(_) => return Ok(()),
                    _ => {}
                }
            }
            let guard_due = self.spawner.guard.replace_if_dead(self.worker);
            let starts_due = self.accept_starts();
            let runs_due = self.advance_runs();
            let watchdog_due = self.advance_watchdog();
            self.relay_output_until(
                earliest([guard_due, starts_due, runs_due, watchdog_due]),
                &mut buffer,
            )?;
        }
    }

    /// Passes on the jobs' output until the deadline, or until there is a signal or an event.
    fn relay_output_until(&mut self, deadline: Option<Instant>, buffer: &mut [u8]) -> Result {
        let events = sys::event_descriptor(self.worker)?;
        loop {
            let mut watched = vec![
                PollFd::new(&events, PollFlags::IN),
                PollFd::new(self.signals.get_read(), PollFlags::IN),
            ];
            let relays = &mut self.spawner.relays;
            watched.extend(relays.iter().map(|relay| PollFd::new(relay, PollFlags::IN)));
            let timeout = deadline.and_then(|deadline| {
                Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok()
            });
            // If a signal interrupts this, nothing is ready, and the next turn finds the signal.
            let _ = poll(&mut watched, timeout.as_ref());

            let ready: Vec<bool> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
            let (has_event, has_signal) = (ready[0], ready[1]);
            let mut ready_relays = ready[2..].iter();
            // A relay is dropped once its pipe has closed.
            relays.retain_mut(|relay| match ready_relays.next() {
                Some(true) => relay.read_once(buffer),
                _ => true,
            });
            if has_event || has_signal || deadline.is_some_and(|at| at <= Instant::now()) {
                return Ok(());
            }
        }
    }

    fn handle_signals(&mut self) -> Result {
        for signal in self.signals.pending() {
            match signal {
                SIGCHLD => self.reap_children(),
                SIGHUP if self.is_shutting_down => {}
                SIGHUP => reload_jobs(self.worker, &self.file_at_start, &mut self.jobs),
                // What remains is SIGINT or SIGTERM. A second one kills the jobs at once.
                _ if self.is_shutting_down => self.kill_runs_by(Instant::now()),
                _ => self.begin_shutdown()?,
            }
        }
        Ok(())
    }

    /// This also reaps the jobs' orphans, which the command adopts as a subreaper or as PID 1.
    fn reap_children(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            for run in &mut self.runs {
                run.child_ended(pid, status, Instant::now());
            }
            self.spawner.guard.child_ended(pid);
        }
    }

    fn begin_shutdown(&mut self) -> Result {
        self.is_shutting_down = true;
        systemd::notify_stopping();
        let budget = self.shutdown_budget()?;
        let reserve = (budget / 3).min(MAX_RESERVE_AFTER_KILL);
        self.kill_runs_by(Instant::now() + budget - reserve);
        Ok(self.worker.begin_shutdown(budget)?)
    }

    fn shutdown_budget(&self) -> Result<Duration> {
        if settings::is_given(&self.file_at_start, "shutdown-timeout") {
            return Ok(self.worker.config()?.shutdown_timeout);
        }
        // A run's job may have been changed or removed by a reload since the run began.
        let specs = self.jobs.values().chain(self.runs.iter().map(|run| &run.spec));
        let longest_grace = specs.map(|spec| spec.stop_grace).max().unwrap_or_default();
        Ok(longest_grace + BUDGET_BEYOND_GRACE)
    }

    fn kill_runs_by(&mut self, deadline: Instant) {
        for run in &mut self.runs {
            run.kill_by(deadline);
        }
    }

    /// Makes a run of each start that was offered. Returns when to try again, if they have to wait.
    fn accept_starts(&mut self) -> Option<Instant> {
        if !self.offered_starts.is_empty() && !self.spawner.guard.try_lock() {
            return Some(Instant::now() + LOCK_RETRY_INTERVAL);
        }
        for name in std::mem::take(&mut self.offered_starts) {
            if self.spawner.guard.has_leftovers_of(&name) {
                self.offered_starts.push_back(name);
                continue;
            }
            // Since the offer, a reload may have removed the job, or a stop withdrawn the start.
            if let Some(spec) = self.jobs.get(&*name)
                && let Ok(run) = self.worker.reserve(Some(&name), Duration::ZERO)
            {
                match self.confirmer.submit(&run) {
                    Ok(confirmation) => {
                        self.runs.push(JobRun::new(run, Arc::clone(spec), confirmation));
                    }
                    // The start is not acknowledged, so Core sends it again.
                    Err(error) => _ = run.fail(format!("cannot start a thread for it: {error}")),
                }
            }
        }
        (!self.offered_starts.is_empty()).then(|| Instant::now() + LOCK_RETRY_INTERVAL)
    }

    /// Advances every run, and reports and drops those that end. Returns when the next is due.
    fn advance_runs(&mut self) -> Option<Instant> {
        self.spawner.scan.expire();
        let mut next_due = None;
        let launch_until = Instant::now() + LAUNCH_TIME_PER_TURN;
        self.runs.retain_mut(|run| {
            let now = Instant::now();
            let progress = if now > launch_until && run.awaits_first_launch() {
                Progress::Pending(Some(now))
            } else {
                run.advance(&mut self.spawner, now)
            };
            if let Some(warning) = run.take_warning() {
                let _ = self.worker.log(Level::Warning, warning);
            }
            match progress {
                Progress::Pending(due) => {
                    next_due = earliest([next_due, due]);
                    true
                }
                Progress::Ended(verdict) => {
                    run.report(verdict);
                    false
                }
            }
        });
        next_due
    }

    /// Returns when the watchdog is next due, if there is one.
    fn advance_watchdog(&mut self) -> Option<Instant> {
        let watchdog = self.watchdog.as_mut()?;
        watchdog.notify_if_due(self.worker, Instant::now());
        Some(watchdog.due_at)
    }

    fn flush_local_output(&self) {
        let deadline = Some(Instant::now() + BUDGET_BEYOND_GRACE);
        let lost = self.spawner.stdout.flush(deadline, || false);
        if lost > 0 {
            let line = format!("{lost} lines for stdout were dropped: they were not read in time");
            self.spawner.stderr.queue_message(&format!("[Synapsys] warning: {line}"));
        }
        self.spawner.stderr.flush(deadline, || false);
    }
}
