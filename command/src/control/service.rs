//! Carries out the requests that reach the control socket.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use synapsys::{Phase, State, Status, Stream, Worker};

use super::connection::Connection;
use super::endpoint::Endpoint;
use super::messages::{Answer, Request};
use crate::job_run::earliest;
use crate::runner::{Runner, Watched};
use crate::systemd::is_heartbeat_running;

/// Beyond this many, the client that has kept the command waiting longest is dropped, so that
/// clients cannot use up the descriptors that jobs need.
const MAX_CONNECTIONS: usize = 256;
/// A client that waits for a stop, or for the command's end, is never dropped. So only this many
/// may wait, which leaves room for `status`.
const MAX_WAITING: usize = 192;
/// One turn of the loop accepts this many clients, so that a stream of them does not hold it up.
const ACCEPTS_PER_TURN: usize = 32;

/// What a request can see and stop.
pub struct Jobs<'a> {
    worker: &'a Worker,
    runner: &'a Runner,
    offered_starts: &'a VecDeque<Arc<str>>,
}

impl<'a> Jobs<'a> {
    pub fn new(
        worker: &'a Worker,
        runner: &'a Runner,
        offered_starts: &'a VecDeque<Arc<str>>,
    ) -> Self {
        Self { worker, runner, offered_starts }
    }

    fn is_under_way(&self, name: &str) -> bool {
        self.runner.find(name).is_some() || self.offered_starts.iter().any(|it| **it == *name)
    }
}

/// A stop that is under way.
struct Stop {
    /// How many of the job's runs had ended before.
    earlier_runs: u64,
    has_reached_run: bool,
}

/// Without a socket it does nothing, until a reload gives it one.
#[derive(Default)]
pub struct ControlService {
    /// The socket's path, as the last good file gave it.
    path: Option<PathBuf>,
    endpoint: Option<Endpoint>,
    connections: Vec<Connection>,
    /// The jobs that are being stopped, even if the client has gone.
    stops: BTreeMap<String, Stop>,
}

impl ControlService {
    /// Moves the socket to where `path` leads now. After a failure the old socket stays. Clients
    /// that have connected, and their stops, are kept.
    pub fn listen_at(&mut self, path: Option<&Path>) -> Result<(), String> {
        let is_there =
            self.endpoint.as_ref().zip(path).is_some_and(|(it, at)| it.is_listening_at(at));
        if !is_there {
            self.accept_clients();
            self.endpoint = path.map(Endpoint::open).transpose()?;
        }
        self.path = path.map(Path::to_owned);
        Ok(())
    }

    /// Moves the socket if a link in its path has been moved.
    pub fn listen_again(&mut self) -> Result<(), String> {
        self.listen_at(self.path.clone().as_deref())
    }

    fn accept_clients(&mut self) {
        let Some(endpoint) = &mut self.endpoint else { return };
        for stream in std::iter::from_fn(|| endpoint.accept()).take(ACCEPTS_PER_TURN) {
            self.connections.extend(Connection::new(stream));
        }
    }

    /// Call this before the runs are advanced, so that they act on a stop in the same turn.
    pub fn take_requests(&mut self, jobs: &Jobs) {
        if let Some(endpoint) = &mut self.endpoint {
            endpoint.advance(jobs.worker);
        }
        self.accept_clients();
        let mut waiting = self.connections.iter().filter_map(Connection::open_request).count();
        for connection in &mut self.connections {
            let answer = match connection.receive() {
                None | Some(Request::Status) => continue,
                Some(_) if waiting >= MAX_WAITING => Some(Answer::Refused {
                    why: format!("{MAX_WAITING} clients are waiting already; try again later"),
                }),
                Some(Request::Stop { job }) => begin_stop(jobs, job, &mut self.stops),
                Some(Request::AwaitEnd) => None,
            };
            match answer {
                Some(answer) => connection.answer(&answer),
                None => waiting += 1,
            }
        }
        // A start that is not yet acknowledged refuses this, so it is asked again in each turn.
        for (name, stop) in self.stops.iter_mut().filter(|(_, stop)| !stop.has_reached_run) {
            if let Some(active) = jobs.runner.find(name)
                && active.run.request_stop().is_ok()
            {
                stop.has_reached_run = true;
                let line = b"[Synapsys] stopped with `synapsys stop`\n";
                // This is kept apart from a line that the job has left unfinished.
                let _ = active.run.write_from_thread(Stream::Stdout, line);
            }
        }
    }

    /// Call this after the runs are advanced. Returns when the next turn is due.
    pub fn send_answers(&mut self, jobs: &Jobs) -> Option<Instant> {
        let mut ended = BTreeMap::new();
        self.stops.retain(|name, stop| {
            let is_under_way = jobs.is_under_way(name);
            if !is_under_way {
                ended.insert(name.clone(), finish_stop(jobs, name, stop.earlier_runs));
            }
            is_under_way
        });
        let mut status = None;
        for connection in &mut self.connections {
            let answer = match connection.open_request() {
                Some(Request::Status) => Some(&*status.get_or_insert_with(|| status_answer(jobs))),
                Some(Request::Stop { job }) => ended.get(job),
                Some(Request::AwaitEnd) | None => None,
            };
            match answer {
                Some(answer) => connection.answer(answer),
                None => connection.send(),
            }
        }
        self.drop_connections();
        let endpoint_due = self.endpoint.iter().map(Endpoint::due_at);
        earliest(self.connections.iter().map(Connection::deadline).chain(endpoint_due))
    }

    pub fn watched(&self) -> impl Iterator<Item = Watched<'_>> {
        let endpoint = self.endpoint.as_ref().and_then(Endpoint::watched);
        self.connections.iter().map(Connection::watched).chain(endpoint)
    }

    fn drop_connections(&mut self) {
        let now = Instant::now();
        self.connections.retain(|connection| !connection.is_over(now));
        let mut excess = self.connections.len().saturating_sub(MAX_CONNECTIONS);
        self.connections.retain(|connection| {
            let is_dropped = excess > 0 && connection.deadline().is_some();
            excess -= usize::from(is_dropped);
            !is_dropped
        });
    }
}

/// Returns the answer if there is nothing to wait for, and otherwise adds the job to `stops`.
fn begin_stop(jobs: &Jobs, name: &str, stops: &mut BTreeMap<String, Stop>) -> Option<Answer> {
    let status = match jobs.worker.status() {
        Ok(status) => status,
        Err(error) => return Some(Answer::Refused { why: error.to_string() }),
    };
    let Some(process) = status.processes.iter().find(|process| process.name == name) else {
        let jobs = status.processes.into_iter().map(|process| process.name).collect();
        return Some(Answer::UnknownJob { jobs });
    };
    let has_run = matches!(process.current_state, State::Running | State::Stopping);
    let was_to_resume = jobs.worker.cancel_resume(name).unwrap_or(false);
    if was_to_resume && !has_run {
        Some(Answer::ResumeCancelled)
    } else if jobs.is_under_way(name) {
        let earlier_runs = process.runs.saturating_sub(has_run.into());
        stops.entry(name.into()).or_insert(Stop { earlier_runs, has_reached_run: false });
        None
    } else if status.phase == Phase::Standby {
        Some(Answer::Standby)
    } else {
        Some(Answer::NotRunning)
    }
}

fn finish_stop(jobs: &Jobs, name: &str, earlier_runs: u64) -> Answer {
    // A shutdown may have reached the run before the stop did.
    let _ = jobs.worker.cancel_resume(name);
    let processes = jobs.worker.status().map(|status| status.processes).unwrap_or_default();
    match processes.into_iter().find(|process| process.name == name) {
        Some(process) if process.runs > earlier_runs => {
            Answer::Ended { failure: process.last_outcome.and_then(|outcome| outcome.reason) }
        }
        // Its start was withdrawn.
        _ => Answer::NotRunning,
    }
}

fn status_answer(jobs: &Jobs) -> Answer {
    match jobs.worker.status() {
        Ok(status) => Answer::Status { status: with_additions(&status, jobs.runner) },
        Err(error) => Answer::Refused { why: error.to_string() },
    }
}

/// Returns the library's status as JSON, with what only the command knows.
fn with_additions(status: &Status, runner: &Runner) -> serde_json::Value {
    let runs: BTreeMap<&str, _> = runner.runs.iter().map(|it| (it.run.name(), it)).collect();
    let mut report = json!(status);
    report["pid"] = json!(std::process::id());
    report["healthy"] = json!(is_heartbeat_running(status));
    // A worker that is off sends no beat, so none has failed.
    report["ready"] = json!(status.connected || !status.settings.enabled);
    for (index, process) in status.processes.iter().enumerate() {
        let (entry, active) = (&mut report["processes"][index], runs.get(&*process.name));
        let pid = active.and_then(|active| active.job.pid());
        entry["pid"] = json!(pid.map(|pid| pid.as_raw_nonzero().get()));
        entry["launches"] = json!(active.map_or(0, |active| active.job.launches()));
        entry["runningForMs"] = json!(active.map(|it| it.began_at.elapsed().as_millis() as u64));
        let relaunch = active.and_then(|active| active.job.awaited_relaunch());
        entry["relaunch"] = json!(relaunch.map(|(at, reason)| {
            let wait = at.saturating_duration_since(Instant::now());
            json!({ "reason": reason, "dueInMs": wait.as_millis() as u64 })
        }));
    }
    report
}
