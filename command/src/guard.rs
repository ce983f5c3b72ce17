//! A small process that outlives the command, to kill every job's group if the command dies.
//!
//! It reads a pipe of which only the command holds the other end, so that even SIGKILL tells it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::sys::{self, Group};

/// Zombies that nobody reaps keep a group in being.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub struct Guard {
    pub pid: Pid,
    pipe: Option<Arc<PipeWriter>>,
    /// Shared with the guard, and so locked until the groups are gone. With `state-dir` only.
    lock: Option<File>,
    launches: u32,
}

/// One launch of a job. The new process enrols itself, so there is no moment when it is unknown.
#[derive(Clone)]
pub struct Ward {
    pipe: Arc<PipeWriter>,
    number: u32,
}

impl Guard {
    /// Call it while the command has one thread.
    pub fn start(lock: Option<PathBuf>) -> io::Result<Self> {
        // If the folder cannot be used, the library's start says so in better words.
        let lock = lock.and_then(|path| {
            std::fs::create_dir_all(path.parent()?).ok()?;
            File::options().create(true).append(true).open(path).ok()
        });
        let (reader, writer) = io::pipe()?;
        let Some(pid) = sys::fork_guard()? else {
            drop(writer);
            watch(reader);
            sys::exit_at_once();
        };
        Ok(Self { pid, pipe: Some(writer.into()), lock, launches: 0 })
    }

    /// False while the guard of an earlier owner of `state-dir` is still at work.
    pub fn may_launch(&self) -> bool {
        let locked =
            self.lock.as_ref().map(|file| flock(file, FlockOperation::NonBlockingLockExclusive));
        locked != Some(Err(rustix::io::Errno::WOULDBLOCK))
    }

    pub fn new_ward(&mut self) -> Ward {
        self.launches = self.launches.wrapping_add(1);
        Ward { pipe: self.pipe.clone().expect("it is there until the drop"), number: self.launches }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if self.pipe.take().and_then(Arc::into_inner).is_some() {
            let _ = waitpid(Some(self.pid), WaitOptions::empty());
        }
    }
}

impl Ward {
    /// Async-signal-safe, for the new process to call before its `exec`.
    pub fn enrol(&self) {
        self.tell(rustix::process::getpid().as_raw_nonzero().get());
    }

    pub fn discharge(&self) {
        self.tell(0);
    }

    fn tell(&self, group: i32) {
        let message = u64::from(self.number) << 32 | group as u64;
        let _ = (&*self.pipe).write(&message.to_ne_bytes());
    }
}

fn watch(mut pipe: PipeReader) {
    let (mut groups, mut message) = (HashMap::new(), [0; 8]);
    while pipe.read_exact(&mut message).is_ok() {
        let message = u64::from_ne_bytes(message);
        match Pid::from_raw(message as i32) {
            Some(leader) => groups.insert(message >> 32, Group(leader)),
            None => groups.remove(&(message >> 32)),
        };
    }
    let began = Instant::now();
    while !groups.is_empty() && began.elapsed() < LONGEST_WAIT {
        groups.retain(|_, group| group.signal(libc::SIGKILL));
        std::thread::sleep(Duration::from_millis(2));
    }
}
