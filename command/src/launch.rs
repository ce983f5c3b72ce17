//! One process group of a job, from its spawn until it is empty.
//!
//! The job's program is the group's leader, and what that starts may outlive it. So the leader's
//! exit says how a launch ended, but the launch is over only when the group has no member left.

use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitStatus};

use crate::exit::Exit;
use crate::guard_entry::GuardEntry;
use crate::job_spec::JobSpec;
use crate::sys::ProcessGroup;

/// A member whose parent has left the group dies with no SIGCHLD to the command, so a group that
/// is being stopped has to be polled.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Launch {
    group: ProcessGroup,
    guard_entry: GuardEntry,
    began_at: Instant,
    /// How the leader ended, and when.
    leader_exit: Option<(Exit, Instant)>,
    /// This is set once the group has been sent the stop signal.
    stopping: Option<Stopping>,
}

/// The state of a group that has been sent the stop signal.
#[derive(Clone, Copy)]
struct Stopping {
    grace_ends_at: Instant,
    /// If this is false, the signal was only for what the leader had left behind.
    leader_was_alive: bool,
    needed_sigkill: bool,
}

/// How a launch ended.
pub enum LaunchEnd {
    /// The leader ended before any stop signal was sent.
    ByItself { exit: Exit, at: Instant, lasted: Duration },
    /// The group ended after the stop signal, within its grace.
    Stopped(Exit),
    /// The group was still there when its grace was over.
    Killed,
}

impl Launch {
    pub fn new(group: ProcessGroup, guard_entry: GuardEntry, now: Instant) -> Self {
        Self { group, guard_entry, began_at: now, leader_exit: None, stopping: None }
    }

    /// Notes the end of a child of the command, if that child is this group's leader.
    pub fn child_ended(&mut self, pid: Pid, status: WaitStatus, now: Instant) {
        if pid == self.group.leader {
            self.leader_exit = Exit::from_status(status).map(|exit| (exit, now));
        }
    }

    pub fn leader(&self) -> Pid {
        self.group.leader
    }

    pub fn has_leader_ended(&self) -> bool {
        self.leader_exit.is_some()
    }

    /// If the group is empty, takes it off the guard's list and returns how the launch ended.
    pub fn try_finish(&mut self) -> Option<LaunchEnd> {
        let (exit, at) = self.leader_exit?;
        if self.group.has_members() {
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

    /// Sends the job's stop signal to the group, unless that has been done.
    pub fn begin_stop(&mut self, spec: &JobSpec, now: Instant) {
        if self.stopping.is_some() {
            return;
        }
        self.stopping = Some(Stopping {
            grace_ends_at: now + spec.stop_grace,
            leader_was_alive: !self.has_leader_ended(),
            needed_sigkill: false,
        });
        self.group.signal(spec.stop_signal);
        // A suspended process acts on the signal only once it is continued.
        self.group.signal(libc::SIGCONT);
    }

    /// Sends SIGKILL to a group that is being stopped, once its grace is over or `deadline` has
    /// passed. Returns when to call again, or `None` if the group is not being stopped.
    pub fn kill_if_overdue(&mut self, deadline: Option<Instant>, now: Instant) -> Option<Instant> {
        let stopping = self.stopping.as_mut()?;
        let kill_at = match deadline {
            Some(deadline) => deadline.min(stopping.grace_ends_at),
            None => stopping.grace_ends_at,
        };
        let next_poll = now + POLL_INTERVAL;
        if now < kill_at {
            return Some(kill_at.min(next_poll));
        }
        let had_members = self.group.signal(libc::SIGKILL);
        if had_members {
            stopping.needed_sigkill = true;
        }
        Some(next_poll)
    }
}
