//! The machine's processes at one moment, indexed so that a run finds its own without a search.

use std::collections::HashMap;

/// A pid is used again by later processes, but never with the same start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProcessIdentity {
    pub pid: i32,
    /// This counts clock ticks since the boot.
    pub started: u64,
}

impl ProcessIdentity {
    /// No process began later than this, so none is taken for a later user of the pid.
    pub const UNKNOWN_START: u64 = u64::MAX;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub id: ProcessIdentity,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    pub is_zombie: bool,
}

impl Process {
    /// Parses `/proc/PID/stat`. The name in it may hold any byte, also spaces and parentheses.
    pub fn from_stat(stat: &[u8]) -> Option<Self> {
        let pid = str::from_utf8(&stat[..memchr::memchr(b' ', stat)?]).ok()?.parse().ok()?;
        let after_name = str::from_utf8(&stat[memchr::memrchr(b')', stat)? + 1..]).ok()?;
        let fields: Vec<&str> = after_name.split_ascii_whitespace().take(20).collect();
        let [state, parent, group, session, .., threads, _, started]: [&str; 20] =
            fields.try_into().ok()?;
        Some(Self {
            id: ProcessIdentity { pid, started: started.parse().ok()? },
            parent: parent.parse().ok()?,
            group: group.parse().ok()?,
            session: session.parse().ok()?,
            // The state is that of the main thread, which may end before the others.
            is_zombie: matches!(state, "Z" | "X") && matches!(threads, "0" | "1"),
        })
    }
}

#[derive(Default)]
pub struct ProcessTable {
    by_pid: HashMap<i32, Process>,
    by_parent: HashMap<i32, Vec<Process>>,
    by_session: HashMap<i32, Vec<Process>>,
}

impl ProcessTable {
    pub fn get(&self, pid: i32) -> Option<&Process> {
        self.by_pid.get(&pid)
    }

    pub fn find(&self, id: ProcessIdentity) -> Option<&Process> {
        self.get(id.pid).filter(|process| process.id == id)
    }

    /// Returns whether a process that began later has this one's pid.
    pub fn is_reused(&self, id: ProcessIdentity) -> bool {
        self.get(id.pid).is_some_and(|process| process.id.started > id.started)
    }

    pub fn children(&self, pid: i32) -> &[Process] {
        self.by_parent.get(&pid).map_or(&[], Vec::as_slice)
    }

    pub fn session(&self, session: i32) -> &[Process] {
        self.by_session.get(&session).map_or(&[], Vec::as_slice)
    }
}

impl FromIterator<Process> for ProcessTable {
    fn from_iter<T: IntoIterator<Item = Process>>(processes: T) -> Self {
        let mut table = Self::default();
        for process in processes {
            table.by_pid.insert(process.id.pid, process);
            table.by_parent.entry(process.parent).or_default().push(process);
            table.by_session.entry(process.session).or_default().push(process);
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &[u8], state: &str, threads: u32) -> Option<Process> {
        let rest = format!(") {state} 2 3 4 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 555 9 9\n");
        Process::from_stat(&[b"17 (", name, rest.as_bytes()].concat())
    }

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let id = ProcessIdentity { pid: 17, started: 555 };
        let expected = Process { id, parent: 2, group: 3, session: 4, is_zombie: false };
        for name in [&b"sleep"[..], b"a) Z 1 1 1 (", b"\xff\n", b""] {
            assert_eq!(parse(name, "S", 1), Some(expected));
        }
    }

    #[test]
    fn a_process_is_alive_while_any_thread_is() {
        assert!(parse(b"a", "Z", 1).unwrap().is_zombie);
        assert!(!parse(b"a", "Z", 2).unwrap().is_zombie);
    }

    #[test]
    fn a_line_that_is_cut_short_is_no_process() {
        assert_eq!(Process::from_stat(b""), None);
        assert_eq!(Process::from_stat(b"17 (a) S 2 3 4"), None);
    }
}
