//! `synapsys run`: one loop over the worker's events, the command's signals, the control socket and
//! the jobs' pipes.
//!
//! The library sends the beats from its own thread, and offers each start as an event.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use synapsys::{ErrorKind, Event, Job, Level, Worker};

use crate::confirmation::Confirmer;
use crate::control::service::{ControlService, Jobs};
use crate::failure::Result;
use crate::file::config_file::ConfigFile;
use crate::file::job_spec::JobSpec;
use crate::file::reload::reload_jobs;
use crate::file::settings;
use crate::job_run::earliest;
use crate::orphans::guard::Guard;
use crate::program::job_check::check_job;
use crate::runner::Runner;
use crate::shutdown::{self, BUDGET_BEYOND_GRACE};
use crate::signals::{Mode, Request, Signals};
use crate::spawner::{CopyMode, Spawner};
use crate::systemd::{self, Watchdog};
use crate::terminal_text::escape;
use crate::{diagnosis, sys};

/// While an earlier owner's guard holds the lock, it is tried this often.
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// Serves the jobs of the file until a shutdown has finished.
pub fn run(path: &Path) -> Result {
    let signals = Signals::install(Mode::Service)?;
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
    let confirmer = Confirmer::new(signals.waker()?)?;
    let runner = Runner::new(Spawner::new(guard, CopyMode::PrefixedAndLossy)?);
    signals.defer_to_loop();
    let mut control = ControlService::default();
    control.listen_at(file.control_socket.as_deref()).map_err(|why| file.failure_at(None, why))?;
    worker.begin_start().map_err(|error| settings::add_location(&file, error))?;

    let mut supervisor = Supervisor {
        worker: &worker,
        jobs: file.jobs.clone(),
        unchecked_jobs: BTreeSet::new(),
        file_at_start: file,
        signals,
        confirmer,
        offered_starts: VecDeque::new(),
        runner,
        control,
        watchdog: Watchdog::from_environment(),
        has_started: false,
        exit_by: None,
    };
    let result = supervisor.serve();
    // Nobody would answer during the flush, and a successor may be waiting for the socket.
    supervisor.control = ControlService::default();
    let deadline = supervisor.exit_by.unwrap_or_else(|| Instant::now() + BUDGET_BEYOND_GRACE);
    shutdown::flush_local_output(&supervisor.runner.spawner, &mut supervisor.signals, deadline);
    result
}

struct Supervisor<'a> {
    worker: &'a Worker,
    /// The settings come from this. A reload changes only `jobs` and the control socket.
    file_at_start: ConfigFile,
    jobs: BTreeMap<String, Arc<JobSpec>>,
    /// The jobs that a reload has changed, and that have not been checked since.
    unchecked_jobs: BTreeSet<String>,
    signals: Signals,
    confirmer: Arc<Confirmer>,
    /// The names of the jobs whose starts the library has offered, and which are not yet accepted.
    offered_starts: VecDeque<Arc<str>>,
    runner: Runner,
    control: ControlService,
    watchdog: Option<Watchdog>,
    /// Until then the control socket's clients wait, since the record has not been read.
    has_started: bool,
    /// The end of the shutdown's budget, once there is a shutdown.
    exit_by: Option<Instant>,
}

impl Supervisor<'_> {
    fn serve(&mut self) -> Result {
        let events = sys::event_descriptor(self.worker)?;
        loop {
            self.handle_signals()?;
            if self.handle_events()? {
                return Ok(());
            }
            let starts_due = self.accept_starts();
            let checks_due = self.check_a_changed_job();
            let mut control = self.has_started.then_some(&mut self.control);
            if let Some(control) = &mut control {
                control.take_requests(&Jobs::new(self.worker, &self.runner, &self.offered_starts));
            }
            let runs_due = self.runner.advance_runs();
            for warning in self.runner.warnings.drain(..) {
                let _ = self.worker.log(Level::Warning, warning);
            }
            let control_due = control.as_mut().and_then(|control| {
                control.send_answers(&Jobs::new(self.worker, &self.runner, &self.offered_starts))
            });
            let watchdog_due = self.watchdog.as_mut().map(|watchdog| {
                watchdog.notify_if_due(self.worker, Instant::now());
                watchdog.due_at
            });

            let mut watched = vec![(events, PollFlags::IN), (self.signals.as_fd(), PollFlags::IN)];
            watched.extend(control.iter().flat_map(|control| control.watched()));
            let due = earliest([starts_due, checks_due, runs_due, control_due, watchdog_due]);
            self.runner.relay_output_until(due, &watched);
        }
    }

    /// Returns whether the shutdown has finished.
    fn handle_events(&mut self) -> Result<bool> {
        while let Ok(event) = self.worker.next_event(Duration::ZERO) {
            match event {
                Event::Start(name) => self.offered_starts.push_back(name),
                Event::Started(Ok(())) => {
                    self.has_started = true;
                    systemd::notify_ready();
                }
                // `State` means only that a shutdown overtook the worker's start.
                Event::Started(Err(error)) if error.kind() != ErrorKind::State => {
                    return Err(settings::add_location(&self.file_at_start, error));
                }
                Event::Finished(_) => return Ok(true),
                _ => {}
            }
        }
        Ok(false)
    }

    fn handle_signals(&mut self) -> Result {
        for request in self.signals.take_requests() {
            match request {
                Request::ReapChildren => self.runner.reap_children(),
                Request::Reload => self.reload(),
                Request::End(_) => self.begin_shutdown()?,
                Request::Kill => {
                    self.runner.kill_runs_by(Instant::now());
                    self.exit_by = Some(Instant::now());
                }
            }
        }
        Ok(())
    }

    fn reload(&mut self) {
        let (jobs, changed) = (&mut self.jobs, &mut self.unchecked_jobs);
        let result = match reload_jobs(self.worker, &self.file_at_start, jobs, changed) {
            Some(file) => self.control.listen_at(file.control_socket.as_deref()),
            // A health check follows a moved link even to a bad file.
            None => self.control.listen_again(),
        };
        if let Err(why) = result {
            let _ = self.worker.log(Level::Error, escape(&why));
        }
    }

    /// A check may start a shell, so each turn makes only one. Returns when the next is due.
    fn check_a_changed_job(&mut self) -> Option<Instant> {
        let name = self.unchecked_jobs.pop_first()?;
        if let Some(spec) = self.jobs.get(&name)
            && let Err(why) = check_job(&name, spec)
        {
            let warning = format!("job \"{name}\" would fail: {why}");
            let _ = self.worker.log(Level::Warning, escape(&warning));
        }
        Some(Instant::now())
    }

    fn begin_shutdown(&mut self) -> Result {
        systemd::notify_stopping();
        let (budget, now) = (self.shutdown_budget()?, Instant::now());
        self.exit_by = Some(now + budget);
        self.runner.kill_runs_by(now + shutdown::time_for_jobs(budget));
        Ok(self.worker.begin_shutdown(budget)?)
    }

    fn shutdown_budget(&self) -> Result<Duration> {
        if settings::is_given(&self.file_at_start, "shutdown-timeout") {
            return Ok(self.worker.config()?.shutdown_timeout);
        }
        // A run's job may have been changed or removed by a reload since the run began.
        let running = self.runner.runs.iter().map(|active| &active.job.spec);
        let longest_grace = self.jobs.values().chain(running).map(|spec| spec.stop_grace).max();
        Ok(longest_grace.unwrap_or_default() + BUDGET_BEYOND_GRACE)
    }

    /// Makes a run of each start that was offered. Returns when to try again, if they have to wait.
    fn accept_starts(&mut self) -> Option<Instant> {
        if !self.offered_starts.is_empty()
            && !self.runner.spawner.guard.try_lock_and_kill_leftovers()
        {
            return Some(Instant::now() + LOCK_RETRY_INTERVAL);
        }
        for name in std::mem::take(&mut self.offered_starts) {
            if self.runner.spawner.guard.has_leftovers_of(&name) {
                self.offered_starts.push_back(name);
                continue;
            }
            // Since the offer, a reload may have removed the job, or a stop withdrawn the start.
            if let Some(spec) = self.jobs.get(&*name)
                && let Ok(run) = self.worker.reserve(Some(&name), Duration::ZERO)
            {
                match self.confirmer.submit(&run) {
                    Ok(confirmation) => self.runner.add(run, spec, confirmation),
                    // The start is not acknowledged, so Core sends it again.
                    Err(error) => _ = run.fail(format!("cannot start a thread for it: {error}")),
                }
            }
        }
        (!self.offered_starts.is_empty()).then(|| Instant::now() + LOCK_RETRY_INTERVAL)
    }
}
