//! The processes of one launch of a job, from its spawn until none is left.
//!
//! The job's program leads a session, and what it starts may outlive it. So the leader's exit says
//! how a launch ended, but the launch is over only when all of its processes have ended.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitStatus};

use crate::file::job_spec::JobSpec;
use crate::orphans::guard_entry::GuardEntry;
use crate::processes::exit::Exit;
use crate::processes::launch_processes::LaunchProcesses;
use crate::processes::proc_files::{ProcessScan, read_process};
use crate::processes::process_table::ProcessIdentity;
use crate::sys::Session;

/// A process whose parent is alive dies with no SIGCHLD to the command, so a launch that is being
/// stopped has to be polled.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// What outlasts SIGKILL is another user's or hangs in the kernel, and may stay for long.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Launch {
    session: Session,
    processes: LaunchProcesses,
    guard_entry: GuardEntry,
    /// The guard has been told of these.
    guarded_descendants: HashSet<ProcessIdentity>,
    began_at: Instant,
    /// How the leader ended, and when.
    leader_exit: Option<(Exit, Instant)>,
    /// This is set once the launch has been sent the stop signal.
    stopping: Option<Stopping>,
    is_refusal_taken: bool,
}

/// The state of a launch that has been sent the stop signal.
#[derive(Clone, Copy)]
struct Stopping {
    grace_ends_at: Instant,
    /// If this is false, the signal was only for what the leader had left behind.
    leader_was_alive: bool,
    /// Whether the run is being stopped, so that descendants have had the signal too.
    is_stop_of_run: bool,
    killing_since: Option<Instant>,
    needed_sigkill: bool,
}

/// How a launch ended.
pub enum LaunchEnd {
    /// The leader ended before any stop signal was sent.
    ByItself { exit: Exit, at: Instant, lasted: Duration },
    /// All ended after the stop signal, within its grace.
    Stopped(Exit),
    /// A process was still there when the grace was over.
    Killed,
}

impl Launch {
    pub fn new(session: Session, guard_entry: GuardEntry, now: Instant) -> Self {
        let pid = session.leader.as_raw_nonzero().get();
        let unknown = ProcessIdentity { pid, started: ProcessIdentity::UNKNOWN_START };
        let leader = read_process(pid).map_or(unknown, |process| process.id);
        guard_entry.add_leader(leader);
        let mut processes = LaunchProcesses::default();
        processes.set_leader(leader);
        Self {
            session,
            processes,
            guard_entry,
            guarded_descendants: HashSet::new(),
            began_at: now,
            leader_exit: None,
            stopping: None,
            is_refusal_taken: false,
        }
    }

    /// Notes the end of a child of the command, if that child is this session's leader.
    pub fn child_ended(&mut self, pid: Pid, status: WaitStatus, now: Instant) {
        if pid == self.session.leader {
            self.leader_exit = Exit::from_status(status).map(|exit| (exit, now));
        }
    }

    pub fn leader(&self) -> Pid {
        self.session.leader
    }

    /// Returns true once, after a process of the launch has first refused a signal.
    pub fn take_refusal(&mut self) -> bool {
        self.processes.has_refused() && !std::mem::replace(&mut self.is_refusal_taken, true)
    }

    pub fn has_leader_ended(&self) -> bool {
        self.leader_exit.is_some()
    }

    /// If no process is left, takes the launch off the guard's list and returns how it ended.
    pub fn try_finish(&mut self, scan: &ProcessScan) -> Option<LaunchEnd> {
        let (exit, at) = self.leader_exit?;
        self.look(scan);
        if !self.processes.is_empty() {
            return None;
        }
        self.guard_entry.remove();
        Some(match self.stopping {
            Some(Stopping { leader_was_alive: true, needed_sigkill: true, .. }) => {
                LaunchEnd::Killed
            }
            Some(Stopping { leader_was_alive: true, .. }) => LaunchEnd::Stopped(exit),
            _ => LaunchEnd::ByItself { exit, at, lasted: at - self.began_at },
        })
    }

    /// Sends the job's stop signal to the session, and at a stop of the run to what descends from
    /// that. No process gets it twice, and none that was started to clean up.
    pub fn begin_stop(
        &mut self,
        spec: &JobSpec,
        is_stop_of_run: bool,
        scan: &ProcessScan,
        now: Instant,
    ) {
        match &mut self.stopping {
            Some(stopping) if stopping.is_stop_of_run || !is_stop_of_run => return,
            Some(stopping) => stopping.is_stop_of_run = true,
            None => {
                self.stopping = Some(Stopping {
                    grace_ends_at: now + spec.stop_grace,
                    leader_was_alive: !self.has_leader_ended(),
                    is_stop_of_run,
                    killing_since: None,
                    needed_sigkill: false,
                });
            }
        }
        if is_stop_of_run {
            self.processes.include_descendants();
        }
        self.look(scan);
        self.processes.send_stop_signal(spec.stop_signal);
    }

    /// Kills a launch that is being stopped, once its grace is over or `deadline` has passed.
    /// Returns when to call again, or `None` if it is not being stopped.
    pub fn kill_if_overdue(
        &mut self,
        deadline: Option<Instant>,
        scan: &ProcessScan,
        now: Instant,
    ) -> Option<Instant> {
        self.stopping?;
        self.look(scan);
        let stopping = self.stopping.as_mut()?;
        let kill_at = match deadline {
            Some(deadline) => deadline.min(stopping.grace_ends_at),
            None => stopping.grace_ends_at,
        };
        if now < kill_at {
            return Some(kill_at.min(now + POLL_INTERVAL));
        }
        stopping.needed_sigkill |= !self.processes.is_empty();
        self.processes.kill();
        // The pause doubles from zero, since the first `kill` only suspends.
        let killing_since = *stopping.killing_since.get_or_insert(now);
        Some(now + (now - killing_since).min(MAX_POLL_INTERVAL))
    }

    fn look(&mut self, scan: &ProcessScan) {
        self.processes.look(scan.table());
        for descendant in self.processes.outside_session() {
            if self.guarded_descendants.insert(descendant) {
                self.guard_entry.add_descendant(descendant);
            }
        }
    }
}
