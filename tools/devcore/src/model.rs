//! What Core remembers, and how beats and commands change it.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::beat::{Answer, Beat, Desired, Line, Reply, Report};

const MAX_PROCESSES_IN_A_BEAT: usize = 32_765;

/// An HTTP status and its plain-text body.
#[derive(Debug)]
pub struct Refusal(pub u16, pub String);

impl Refusal {
    pub fn new(status: u16, why: impl ToString) -> Self {
        Self(status, why.to_string())
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Process {
    id: u64,
    r#type: String,
    current_state: String,
    desired_state: Desired,
    desired_token: i64,
    ack_token: i64,
    run_id: Option<i64>,
    /// Core believes that the latest execution has not ended.
    is_open: bool,
    /// Execution ids by run id.
    executions: BTreeMap<i64, u64>,
}

impl Process {
    /// Returns whether anything changed.
    fn hear(&mut self, report: &Report) -> bool {
        let summary = |it: &Self| {
            let texts = (it.r#type.clone(), it.current_state.clone());
            (texts, it.desired_state, it.ack_token, it.run_id, it.is_open)
        };
        let before = summary(self);
        self.follow(report);
        summary(self) != before
    }

    fn follow(&mut self, report: &Report) {
        self.r#type = report.r#type.to_lowercase();
        self.current_state = report.current_state.to_lowercase();
        self.ack_token = report.ack_token.unwrap_or(0);
        let is_acknowledged = self.ack_token >= self.desired_token;
        if matches!(&*self.current_state, "running" | "stopping") {
            self.is_open = true;
            // A stop stays in force until the process has really stopped.
            if is_acknowledged && self.desired_state == Desired::Running {
                self.desired_state = Desired::Idle;
            }
        } else if self.desired_state == Desired::Idle {
            // A run that ended by itself keeps its id, as at the real Core.
            self.is_open = false;
        } else if is_acknowledged {
            self.desired_state = Desired::Idle;
            if std::mem::take(&mut self.is_open) {
                self.run_id = None;
            }
        }
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Worker {
    framework: String,
    host: String,
    #[serde(skip)]
    active_until_ns: i64,
    processes: BTreeMap<String, Process>,
}

/// One row of `GET /api/processes`.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    pub id: u64,
    pub worker_name: String,
    pub framework: String,
    pub host: String,
    /// The worker's last beat is no older than its interval.
    pub active: bool,
    pub name: String,
    pub r#type: String,
    pub current_state: String,
    pub desired_state: Desired,
    pub desired_token: i64,
    pub ack_token: i64,
    pub run_id: Option<i64>,
    /// Oldest first: one for each start.
    pub execution_ids: Vec<u64>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Core {
    last_id: u64,
    last_run_id: i64,
    workers: BTreeMap<String, Worker>,
    /// Each execution's lines, by sequence number.
    executions: BTreeMap<u64, BTreeMap<i64, Line>>,
    #[serde(skip)]
    has_changed: bool,
}

impl Core {
    /// Whether anything that is saved has changed since the last call.
    pub fn take_changes(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// Goes back to what was saved, which does not include who is active.
    pub fn revert(&mut self, mut saved: Self) {
        for (name, worker) in &mut saved.workers {
            worker.active_until_ns = self.workers.get(name).map_or(0, |it| it.active_until_ns);
        }
        *self = saved;
    }

    pub fn heartbeat(&mut self, beat: Beat) -> Result<Reply, Refusal> {
        let reports: BTreeMap<_, _> = beat
            .processes
            .iter()
            .filter(|report| report.is_readable())
            .map(|report| (&report.name, report))
            .collect();
        if reports.is_empty() && !beat.processes.is_empty() {
            return Err(Refusal::new(400, "none of the heartbeat's processes is readable"));
        } else if beat.heartbeat_interval <= 0 {
            return Err(Refusal::new(400, "heartbeatInterval must be positive"));
        } else if beat.worker_name.is_empty() {
            return Err(Refusal::new(500, "workerName is missing"));
        } else if reports.len() > MAX_PROCESSES_IN_A_BEAT {
            return Err(Refusal::new(500, "too many processes"));
        }
        let worker = self.workers.entry(beat.worker_name).or_default();
        let is_known = matches!(&*beat.framework, "springboot" | "nodejs" | "python" | "go");
        let framework = if is_known { beat.framework } else { "unknown".into() };
        self.has_changed |= worker.framework != framework || worker.host != beat.host;
        (worker.framework, worker.host) = (framework, beat.host);
        worker.active_until_ns =
            now_ns().saturating_add(beat.heartbeat_interval.saturating_mul(1_000_000_000));

        let mut answers = Vec::new();
        for (name, report) in reports {
            let process = worker.processes.entry(name.clone()).or_insert_with(|| {
                self.last_id += 1;
                Process { id: self.last_id, ..Process::default() }
            });
            self.has_changed |= process.hear(report);
            answers.push(Answer {
                name: name.clone(),
                current_state: report.current_state.clone(),
                desired_state: process.desired_state,
                r#type: process.r#type.clone(),
                desired_token: process.desired_token,
                run_id: process.run_id,
                ack_token: report.ack_token,
            });
        }
        for line in beat.logs.into_iter().filter(Line::is_readable) {
            let process = worker.processes.get(&line.process_name);
            if let Some(&execution) =
                process.and_then(|process| process.executions.get(&line.run_id))
            {
                self.executions.entry(execution).or_default().entry(line.sequence).or_insert(line);
                self.has_changed = true;
            }
        }
        Ok(Reply { processes: answers })
    }

    pub fn command(&mut self, id: u64, desired: Desired) -> Result<(), Refusal> {
        if desired == Desired::Idle {
            return Err(Refusal::new(400, "desiredState must be running or stopping"));
        }
        let mut processes =
            self.workers.values_mut().flat_map(|worker| worker.processes.values_mut());
        let process = processes
            .find(|process| process.id == id)
            .ok_or(Refusal::new(404, "no such process"))?;
        self.has_changed = true;
        process.desired_state = desired;
        process.desired_token += 1;
        if desired == Desired::Running {
            self.last_run_id = now_ns().max(self.last_run_id + 1);
            self.last_id += 1;
            process.run_id = Some(self.last_run_id);
            process.is_open = true;
            process.executions.insert(self.last_run_id, self.last_id);
            self.executions.insert(self.last_id, BTreeMap::new());
        }
        Ok(())
    }

    pub fn list(&self) -> Vec<Listing> {
        let now = now_ns();
        let rows = self.workers.iter().flat_map(|(worker_name, worker)| {
            worker.processes.iter().map(move |(name, process)| Listing {
                id: process.id,
                worker_name: worker_name.clone(),
                framework: worker.framework.clone(),
                host: worker.host.clone(),
                active: now <= worker.active_until_ns,
                name: name.clone(),
                r#type: process.r#type.clone(),
                current_state: process.current_state.clone(),
                desired_state: process.desired_state,
                desired_token: process.desired_token,
                ack_token: process.ack_token,
                run_id: process.run_id,
                execution_ids: process.executions.values().copied().collect(),
            })
        });
        rows.collect()
    }

    pub fn lines(&self, execution: u64) -> Result<Vec<&Line>, Refusal> {
        Ok(self
            .executions
            .get(&execution)
            .ok_or(Refusal::new(404, "no such execution"))?
            .values()
            .collect())
    }
}

fn now_ns() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i64
}
