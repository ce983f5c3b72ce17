//! The rule for which processes are a launch's. It reads tables, and makes no system call.

use std::collections::{HashMap, HashSet};

use crate::processes::process_table::{Process, ProcessIdentity, ProcessTable};

#[derive(Default)]
pub struct Membership {
    /// The launch's session has this one's pid as its id, also after it has ended.
    pub leader: Option<ProcessIdentity>,
    /// From a stop on, whatever descends from a member is one too.
    pub includes_descendants: bool,
    /// These were members at the last look, and stay so when their parents die.
    pub known: HashSet<ProcessIdentity>,
    /// These sessions held only members at the last look, so whatever is in them now was forked
    /// by one. Each is given by its id, and a time at which it existed.
    other_sessions: Vec<ProcessIdentity>,
}

impl Membership {
    /// Returns the members that are alive, oldest first, and remembers them for the next look.
    pub fn update(&mut self, table: &ProcessTable) -> Vec<Process> {
        self.leader = self.leader.filter(|&leader| !table.is_reused(leader));
        let sessions = self.leader.iter().chain(&self.other_sessions);
        let mut pending: Vec<&Process> = sessions
            .filter(|&&session| !table.is_reused(session))
            .flat_map(|session| table.session(session.pid))
            .chain(self.known.iter().filter_map(|&id| table.find(id)))
            .collect();
        let mut members = HashMap::new();
        while let Some(process) = pending.pop() {
            if members.insert(process.id, *process).is_none() && self.includes_descendants {
                // A table is not read in one instant, so a parent's pid may have been reused.
                let children = table.children(process.id.pid).iter();
                pending.extend(children.filter(|child| child.id.started >= process.id.started));
            }
        }
        if self.includes_descendants {
            self.known = members.keys().copied().collect();
            self.other_sessions = sessions_filled_by(&members, table);
        }
        let mut alive: Vec<Process> = members.into_values().filter(|it| !it.is_zombie).collect();
        alive.sort_by_key(|process| (process.id.started, process.id.pid));
        alive
    }
}

fn sessions_filled_by(
    members: &HashMap<ProcessIdentity, Process>,
    table: &ProcessTable,
) -> Vec<ProcessIdentity> {
    let sessions: HashMap<i32, u64> =
        members.values().map(|member| (member.session, member.id.started)).collect();
    let is_ours = |process: &Process| process.is_zombie || members.contains_key(&process.id);
    (sessions.into_iter())
        .filter(|&(session, _)| table.session(session).iter().all(is_ours))
        .map(|(pid, started)| ProcessIdentity { pid, started })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEADER: Process = process(10, 1, 10);

    /// Each process leads a group, and began at the time that is its pid.
    const fn process(pid: i32, parent: i32, session: i32) -> Process {
        let id = ProcessIdentity { pid, started: pid as u64 };
        Process { id, parent, group: pid, session, is_zombie: false }
    }

    fn later(process: Process) -> Process {
        Process { id: ProcessIdentity { started: 999, ..process.id }, ..process }
    }

    fn launch(includes_descendants: bool) -> Membership {
        Membership { leader: Some(LEADER.id), includes_descendants, ..Membership::default() }
    }

    fn look(launch: &mut Membership, table: &[Process]) -> Vec<i32> {
        launch.update(&table.iter().copied().collect()).iter().map(|it| it.id.pid).collect()
    }

    #[test]
    fn descendants_count_only_from_a_stop_and_a_detached_daemon_never() {
        let (daemon, stranger) = (process(14, 1, 14), process(15, 1, 1));
        let (in_session, moved) = (process(11, 1, 10), process(12, 11, 12));
        let table = [LEADER, in_session, moved, process(13, 12, 13), daemon, stranger];
        assert_eq!(look(&mut launch(false), &table), [10, 11]);
        assert_eq!(look(&mut launch(true), &table), [10, 11, 12, 13]);
    }

    #[test]
    fn a_zombie_does_not_count() {
        let zombie = Process { is_zombie: true, ..process(11, 12, 10) };
        assert_eq!(look(&mut launch(true), &[zombie, process(12, 1, 12)]), [0; 0]);
    }

    #[test]
    fn a_descendant_stays_when_its_parent_dies_and_so_does_what_it_forks() {
        let mut launch = launch(true);
        look(&mut launch, &[LEADER, process(11, 10, 11)]);
        assert_eq!(look(&mut launch, &[process(11, 1, 11), process(12, 11, 12)]), [11, 12]);
        // The parent of this one has forked it and ended between two looks.
        assert_eq!(look(&mut launch, &[process(13, 1, 12)]), [13]);
    }

    #[test]
    fn a_daemon_that_shares_a_descendants_session_is_left_alone() {
        let mut launch = launch(true);
        let table = [LEADER, process(11, 10, 11), process(12, 1, 11)];
        assert_eq!(look(&mut launch, &table), [10, 11]);
        assert_eq!(look(&mut launch, &[process(11, 1, 11), process(12, 1, 11)]), [11]);
    }

    #[test]
    fn a_reused_pid_is_no_member_and_nor_is_its_session() {
        let mut launch = launch(true);
        look(&mut launch, &[LEADER, process(11, 10, 11)]);
        let table = [LEADER, process(11, 1, 11), process(12, 10, 10)].map(later);
        assert_eq!(look(&mut launch, &table), [0; 0]);
        assert_eq!(look(&mut launch, &[later(process(12, 1, 10))]), [0; 0]);
    }

    #[test]
    fn a_process_that_is_older_than_its_parent_is_no_child() {
        assert_eq!(look(&mut launch(true), &[LEADER, process(5, 10, 5)]), [10]);
    }
}
