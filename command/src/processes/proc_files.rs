//! Reads Linux's `/proc`. Where there is none, or it is another pid namespace's, nothing is found.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::sync::OnceLock;

use crate::processes::process_table::{Process, ProcessTable};

/// A machine that forks all the time always has something new.
const MAX_LISTINGS: usize = 8;

/// One reading of `/proc`, made when it is first needed, and then shared by all runs.
#[derive(Default)]
pub struct ProcessScan(OnceCell<ProcessTable>);

impl ProcessScan {
    pub fn table(&self) -> &ProcessTable {
        self.0.get_or_init(read_table)
    }

    /// Makes the next use read `/proc` again. A loop calls this once in each turn.
    pub fn expire(&mut self) {
        self.0.take();
    }
}

/// A process may fork and end after it was listed, and before it is read. So `/proc` is listed
/// again until it has nothing new, or the child would be missed and its run taken to have ended.
pub fn read_table() -> ProcessTable {
    let mut listed = HashSet::new();
    let mut processes = Vec::new();
    for _ in 0..MAX_LISTINGS {
        let new: Vec<i32> = list_pids().filter(|&pid| listed.insert(pid)).collect();
        if new.is_empty() {
            break;
        }
        processes.extend(new.into_iter().filter_map(read_process));
    }
    processes.into_iter().collect()
}

fn list_pids() -> impl Iterator<Item = i32> {
    let entries = is_usable().then(|| fs::read_dir("/proc").ok()).flatten();
    entries.into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub fn read_process(pid: i32) -> Option<Process> {
    if !is_usable() {
        return None;
    }
    // The fields that are needed come first, and the kernel gives them in one read.
    let mut stat = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
    Process::from_stat(&stat[..length])
}

/// Returns whether the process was started with this `NAME=value`.
pub fn has_variable(pid: i32, variable: &str) -> bool {
    fs::read(format!("/proc/{pid}/environ"))
        .is_ok_and(|all| all.split(|&byte| byte == 0).any(|it| it == variable.as_bytes()))
}

/// Names the boot and the pid namespace. Pids and start times mean nothing outside of those.
pub fn pid_scope() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    is_usable().then(|| format!("{}/{}", boot.trim(), namespace.display()))
}

fn is_usable() -> bool {
    static IS_USABLE: OnceLock<bool> = OnceLock::new();
    *IS_USABLE.get_or_init(|| {
        let status = fs::read("/proc/self/status").unwrap_or_default();
        shows_own_namespace(&String::from_utf8_lossy(&status), std::process::id())
    })
}

/// `NSpid` lists a pid for each namespace from that of `/proc` down to ours. Old kernels lack it.
fn shows_own_namespace(status: &str, pid: u32) -> bool {
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
    field("NSpid:").or_else(|| field("Pid:")).is_some_and(|pids| pids.trim().parse() == Ok(pid))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_proc_of_our_own_namespace_is_used() {
        assert!(shows_own_namespace("Pid:\t7\nNSpid:\t7\n", 7));
        assert!(shows_own_namespace("Pid:\t7\n", 7));
        for status in ["Pid:\t7\nNSpid:\t7\t7\n", "Pid:\t900\n", ""] {
            assert!(!shows_own_namespace(status, 7));
        }
    }
}
