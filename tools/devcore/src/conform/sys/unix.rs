//! Clients on Unix. Each leads a process group. On Linux, what leaves that group is found too.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::proc_files;

pub const ENDING_SIGNALS: &[i32] = &[SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// A process that may not be killed is given up on after this long.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

pub fn spawn(mut command: Command) -> io::Result<Child> {
    command.process_group(0).spawn()
}

pub fn kill_with_children(child: &mut Child) {
    let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
    // It may have left its group.
    let _ = child.kill();
}

/// Finds and kills whatever outlives the clients.
pub struct Orphans {
    /// A shell can leave this process children of its own, such as the `tee` in `> >(tee log)`.
    inherited: Vec<Pid>,
}

impl Orphans {
    /// Call this before the first launch. It makes this process the parent of orphans.
    pub fn adopt() -> Self {
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(getpid()));
        Self { inherited: proc_files::descendants(getpid(), &[]) }
    }

    /// Call this once every client has been waited for, since it reaps any child.
    pub fn kill(self) {
        let began_at = Instant::now();
        while began_at.elapsed() < KILL_TIMEOUT {
            let orphans = proc_files::descendants(getpid(), &self.inherited);
            if orphans.is_empty() {
                return;
            }
            for pid in orphans {
                let _ = kill_process(pid, Signal::KILL);
            }
            std::thread::sleep(Duration::from_millis(5));
            while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        }
    }
}

pub fn can_see_ports() -> bool {
    proc_files::is_available()
}

pub fn listening_ports(child: &Child) -> Vec<u16> {
    let leader = Pid::from_child(child);
    let family = [leader].into_iter().chain(proc_files::descendants(leader, &[]));
    family.flat_map(proc_files::listening_ports).collect()
}
