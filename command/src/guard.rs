//! The guard: a small process that kills every job's process group if the command dies.
//!
//! A command that gets SIGKILL cannot stop its jobs, and its successor would run them a second
//! time. So the guard reads a pipe whose other end only the command keeps. The kernel closes that
//! end however the command dies, and the guard takes the end of the pipe as its order.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitOptions, waitpid};
use synapsys::Config;

use crate::guard_entry::{GuardEntry, GuardMessage};
use crate::jobs_lock::JobsLock;
use crate::sys::{self, ProcessGroup};

/// The guard gives up after this long, since zombies that nobody reaps keep a group from emptying.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
const KILL_INTERVAL: Duration = Duration::from_millis(2);

/// The command's handle on the guard process.
pub struct Guard {
    pub pid: Pid,
    /// This is `None` only during the drop.
    pipe: Option<Arc<PipeWriter>>,
    /// The guard shares its file, so the lock lasts until the guard has killed the groups.
    jobs_lock: JobsLock,
    last_launch_number: u32,
}

impl Guard {
    /// Forks the guard. Call this while the command still has only one thread.
    pub fn start(config: &Config) -> io::Result<Self> {
        // The guard keeps the second socket until it ends.
        let (to_guard, _from_command) = UnixStream::pair()?;
        let (reader, writer) = io::pipe()?;
        let Some(pid) = sys::fork_guard()? else {
            // This is the guard. The pipe would never end while it held a writer itself.
            drop(writer);
            kill_groups(list_groups_until_closed(reader));
            sys::exit_without_destructors();
        };
        // An earlier guard ends within its timeout, so a launch need wait no longer for the file.
        let jobs_lock = JobsLock::open(config, to_guard, KILL_TIMEOUT)?;
        Ok(Self { pid, pipe: Some(Arc::new(writer)), jobs_lock, last_launch_number: 0 })
    }

    /// Takes the lock that a launch needs, or keeps it. Returns false while the guard of an earlier
    /// owner of the record holds it, since that owner's jobs may still be running.
    pub fn try_lock(&self) -> bool {
        self.jobs_lock.try_lock()
    }

    pub fn new_entry(&mut self) -> GuardEntry {
        self.last_launch_number = self.last_launch_number.wrapping_add(1);
        let pipe = self.pipe.clone().expect("the pipe is there until the drop");
        GuardEntry::new(pipe, self.last_launch_number)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // The guard ends only when the pipe is closed, so it is not waited for while an entry
        // still shares the pipe.
        if let Some(writer) = self.pipe.take().and_then(Arc::into_inner) {
            drop(writer);
            let _ = waitpid(Some(self.pid), WaitOptions::empty());
        }
    }
}

/// Returns the groups that were still listed when the command ended.
fn list_groups_until_closed(mut pipe: PipeReader) -> Vec<ProcessGroup> {
    let mut groups = HashMap::new();
    while let Some(message) = GuardMessage::receive(&mut pipe) {
        match message {
            GuardMessage::Add { launch_number, leader } => {
                groups.insert(launch_number, ProcessGroup { leader });
            }
            GuardMessage::Remove { launch_number } => {
                groups.remove(&launch_number);
            }
        }
    }
    groups.into_values().collect()
}

/// Returns when the groups are empty, so that the lock file is not released before then.
fn kill_groups(mut groups: Vec<ProcessGroup>) {
    let began_at = Instant::now();
    while !groups.is_empty() && began_at.elapsed() < KILL_TIMEOUT {
        groups.retain(|group| group.signal(libc::SIGKILL));
        std::thread::sleep(KILL_INTERVAL);
    }
}
