//! Reads processes and their sockets from Linux's `/proc`. Without it, nothing is found.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Pid;

/// The state of a listening socket, in the tables of TCP sockets.
const LISTEN: &str = "0A";

/// A `/proc` of another namespace has other ids, and is as good as none.
pub fn is_available() -> bool {
    let own_id = PathBuf::from(std::process::id().to_string());
    fs::read_link("/proc/self").is_ok_and(|id| id == own_id) && Path::new("/proc/net/tcp").exists()
}

/// Those in `except` are left out, with their own descendants.
pub fn descendants(ancestor: Pid, except: &[Pid]) -> Vec<Pid> {
    if !is_available() {
        return Vec::new();
    }
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut others: Vec<(Pid, Pid)> = entries.filter_map(|it| id_and_parent(&it.path())).collect();
    others.retain(|(pid, _)| !except.contains(pid));
    let mut found = Vec::new();
    let mut parents = vec![ancestor];
    while let Some(parent) = parents.pop() {
        for (child, _) in others.extract_if(.., |(_, its_parent)| *its_parent == parent) {
            found.push(child);
            parents.push(child);
        }
    }
    found
}

fn id_and_parent(folder: &Path) -> Option<(Pid, Pid)> {
    let id = folder.file_name()?.to_str()?.parse().ok()?;
    let stat = fs::read(folder.join("stat")).ok()?;
    // The name, which comes first, may hold any bytes. The state and the parent follow it.
    let stat = String::from_utf8_lossy(&stat);
    let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
    Some((Pid::from_raw(id)?, Pid::from_raw(parent)?))
}

pub fn listening_ports(pid: Pid) -> Vec<u16> {
    let folder = PathBuf::from(format!("/proc/{}", pid.as_raw_nonzero()));
    let descriptors = fs::read_dir(folder.join("fd")).into_iter().flatten().flatten();
    let open: HashSet<PathBuf> =
        descriptors.filter_map(|it| fs::read_link(it.path()).ok()).collect();
    let mut ports = Vec::new();
    for table in ["net/tcp", "net/tcp6"] {
        for row in fs::read_to_string(folder.join(table)).unwrap_or_default().lines() {
            let fields: Vec<&str> = row.split_whitespace().collect();
            if let [_, address, _, LISTEN, _, _, _, _, _, inode, ..] = fields[..]
                && open.contains(Path::new(&format!("socket:[{inode}]")))
                && let Some((_, port)) = address.split_once(':')
            {
                ports.extend(u16::from_str_radix(port, 16));
            }
        }
    }
    ports
}
