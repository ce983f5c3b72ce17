//! The command's side of all that keeps a job from running twice: the guard process, which it
//! replaces if that dies, and the lock and the notes in `STEM.jobs`.

use std::cell::RefCell;
use std::io;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use synapsys::{Config, Run};

use crate::orphans::guard_entry::{GuardEntry, GuardList};
use crate::orphans::guard_process::{self, KILL_TIMEOUT};
use crate::orphans::jobs_lock::JobsLock;
use crate::orphans::launch_notes::LaunchNotes;
use crate::orphans::leftovers::Leftovers;

const REPLACE_RETRY_INTERVAL: Duration = Duration::from_secs(1);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(2);

pub struct Guard {
    /// This is `None` from a guard's death until another has started.
    pid: Option<Pid>,
    /// This is set while no other guard can be started.
    retry_at: Option<Instant>,
    list: Rc<RefCell<GuardList>>,
    /// Every guard gets this socket. The locked file is in it, so the lock lasts until both the
    /// command and the guard have ended.
    lock_socket: UnixStream,
    jobs_lock: JobsLock,
    /// This is set when the file's notes have been read.
    leftovers: Option<Leftovers>,
    last_launch_number: u64,
}

impl Guard {
    pub fn start(config: &Config) -> io::Result<Self> {
        let (to_guard, lock_socket) = UnixStream::pair()?;
        // An earlier guard ends within its timeout, so a launch need wait no longer for the file.
        Self::start_with(JobsLock::open(config, to_guard, KILL_TIMEOUT)?, lock_socket)
    }

    /// This is for a command that keeps no record, and so has no successor.
    pub fn start_without_lock() -> io::Result<Self> {
        Self::start_with(JobsLock::without_file(), UnixStream::pair()?.1)
    }

    fn start_with(jobs_lock: JobsLock, lock_socket: UnixStream) -> io::Result<Self> {
        let mut guard = Self {
            pid: None,
            retry_at: None,
            list: Rc::default(),
            lock_socket,
            jobs_lock,
            leftovers: None,
            last_launch_number: LaunchNotes::EARLIER,
        };
        guard.spawn()?;
        Ok(guard)
    }

    /// Notes the end of a child of the command, which may be the guard.
    pub fn child_ended(&mut self, pid: Pid) {
        self.pid.take_if(|guard| *guard == pid);
    }

    /// Starts another guard if the last has died. Returns when to call again, if that has failed.
    pub fn replace_if_dead(&mut self, warnings: &mut Vec<String>) -> Option<Instant> {
        // It may have died before the command began to listen for SIGCHLD.
        self.pid.take_if(|pid| !matches!(waitpid(Some(*pid), WaitOptions::NOHANG), Ok(None)));
        if self.pid.is_some() || self.retry_at.is_some_and(|at| Instant::now() < at) {
            return self.retry_at;
        }
        let result = self.spawn();
        if result.is_ok() || self.retry_at.is_none() {
            let sequel = match &result {
                Ok(()) => "another has taken its place".into(),
                Err(error) => format!("jobs would outlive a crash of this command: {error}"),
            };
            warnings.push(format!("job-guard has died, and {sequel}"));
        }
        self.retry_at = result.err().map(|_| Instant::now() + REPLACE_RETRY_INTERVAL);
        self.retry_at
    }

    /// Takes the lock that a launch needs, or keeps it, and kills what an earlier owner of the
    /// record has left running. Returns false while that owner's guard holds the lock.
    pub fn try_lock_and_kill_leftovers(&mut self) -> bool {
        if !self.jobs_lock.try_lock() {
            return false;
        }
        let mut list = self.list.borrow_mut();
        if list.notes.is_none()
            && let Some((notes, earlier)) = self.jobs_lock.read_notes()
        {
            list.notes = Some(notes);
            self.leftovers = Some(Leftovers::find(earlier));
        }
        if let (Some(leftovers), Some(notes)) = (&mut self.leftovers, &mut list.notes) {
            leftovers.kill_if_due();
            if leftovers.is_empty() {
                notes.remove(LaunchNotes::EARLIER);
            }
        }
        true
    }

    /// Returns whether an earlier owner's launch of the job was alive when leftovers were last killed.
    pub fn has_leftovers_of(&self, job: &str) -> bool {
        self.leftovers.as_ref().is_some_and(|leftovers| leftovers.has_job(job))
    }

    pub fn new_entry(&mut self, run: &Run) -> GuardEntry {
        self.last_launch_number += 1;
        let run_id = run.id().unwrap_or(0).to_string();
        GuardEntry::new(Rc::clone(&self.list), self.last_launch_number, run.name(), run_id)
    }

    fn spawn(&mut self) -> io::Result<()> {
        // The command reaps every child in one place, so the `Child` is dropped without a wait.
        let (child, pipe) = guard_process::spawn(&self.lock_socket)?;
        self.pid = Some(Pid::from_child(&child));
        self.list.borrow_mut().connect(pipe, Pid::from_child(&child));
        Ok(())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.list.borrow_mut().disconnect();
        if let Some(pid) = self.pid {
            // A guard that was suspended would never end.
            let _ = kill_process(pid, Signal::CONT);
            let deadline = Instant::now() + KILL_TIMEOUT;
            while matches!(waitpid(Some(pid), WaitOptions::NOHANG), Ok(None))
                && Instant::now() < deadline
            {
                std::thread::sleep(EXIT_POLL_INTERVAL);
            }
        }
    }
}
