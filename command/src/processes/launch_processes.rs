//! Signals the processes of one launch. Those that `/proc` does not show are reached by the group.

use std::collections::HashSet;

use crate::processes::membership::Membership;
use crate::processes::proc_files::read_process;
use crate::processes::process_table::{Process, ProcessIdentity, ProcessTable};
use crate::sys::{self, Delivery};

#[derive(Default)]
pub struct LaunchProcesses {
    membership: Membership,
    /// These were alive at the last look.
    alive: Vec<Process>,
    /// Whether the leader's group had members of which the last table showed none.
    has_unlisted: bool,
    /// Whether the launch's session has been sent the stop signal.
    is_session_signalled: bool,
    is_suspended: bool,
    has_refused: bool,
}

impl LaunchProcesses {
    pub fn set_leader(&mut self, leader: ProcessIdentity) {
        self.membership.leader = Some(leader);
    }

    /// Adds a process that was found to be the launch's earlier, wherever it is now.
    pub fn add(&mut self, descendant: ProcessIdentity) {
        self.membership.known.insert(descendant);
    }

    pub fn include_descendants(&mut self) {
        self.membership.includes_descendants = true;
    }

    /// Finds the processes that the other methods act on.
    pub fn look(&mut self, table: &ProcessTable) {
        self.alive = self.membership.update(table);
        self.has_unlisted = self.session().is_some_and(|leader| {
            // Signal 0 is checked like any other, but never delivered.
            !table.session(leader).iter().any(|process| process.group == leader)
                && sys::signal_group(leader, 0) != Delivery::Gone
        });
    }

    pub fn is_empty(&self) -> bool {
        self.alive.is_empty() && !self.has_unlisted
    }

    /// Returns whether the system has refused any signal so far.
    pub fn has_refused(&self) -> bool {
        self.has_refused
    }

    pub fn outside_session(&self) -> impl Iterator<Item = ProcessIdentity> {
        self.alive.iter().filter(|it| Some(it.session) != self.session()).map(|it| it.id)
    }

    /// Sends the signal to each process. A second call leaves out the session, which has had it.
    pub fn send_stop_signal(&mut self, signal: i32) {
        // A suspended process acts on the signal only once it is continued.
        for signal in [signal, libc::SIGCONT] {
            self.signal(signal, !self.is_session_signalled);
        }
        self.is_session_signalled = true;
    }

    /// Call this after each look until nothing is left. The first call only suspends, so that a
    /// child that was forked since the look still has its parent at the next one.
    ///
    /// Returns whether any process took the signal.
    pub fn kill(&mut self) -> bool {
        let must_suspend = !self.is_suspended && !self.alive.is_empty();
        self.is_suspended = true;
        self.signal(if must_suspend { libc::SIGSTOP } else { libc::SIGKILL }, true)
    }

    fn session(&self) -> Option<i32> {
        self.membership.leader.map(|leader| leader.pid)
    }

    /// The session is signalled by groups, which also reaches what was forked since the look.
    fn signal(&mut self, signal: i32, includes_session: bool) -> bool {
        let mut groups = HashSet::new();
        let mut signal_group_once =
            |group| groups.insert(group).then(|| sys::signal_group(group, signal));
        let mut deliveries = Vec::new();
        if includes_session {
            // The leader is first, so that a script does not go on when its command has died.
            deliveries.extend(self.session().and_then(&mut signal_group_once));
        }
        for seen in &self.alive {
            // Since the look it may have changed its group, or ended and left its pid to another.
            let Some(process) = read_process(seen.id.pid).filter(|it| it.id == seen.id) else {
                continue;
            };
            if Some(process.session) != self.session() {
                deliveries.push(sys::signal_process(process.id.pid, signal));
            } else if includes_session {
                deliveries.extend(signal_group_once(process.group));
                // A group takes a signal if any member does, so each member is asked too.
                self.has_refused |= sys::signal_process(process.id.pid, 0) == Delivery::Refused;
            }
        }
        self.has_refused |= deliveries.contains(&Delivery::Refused);
        deliveries.contains(&Delivery::Sent)
    }
}
