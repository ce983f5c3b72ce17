//! The lock on `STEM.jobs`, which keeps a successor from launching while our jobs may still run.
//!
//! The file is opened on a thread of its own, since the search for the default folder can hang.
//! By then the guard has been started, so the open file is sent to a socket of the guard's. It need
//! not be received: it stays open there, and so locked, until the guard ends.

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use synapsys::Config;

use crate::orphans::launch_notes::{LaunchNotes, Note};
use crate::orphans::leftovers::Leftovers;
use crate::processes::proc_files::pid_scope;

pub struct JobsLock {
    /// This is set when the search ends, to `None` if there is no such file.
    file: Arc<OnceLock<Option<JobsFile>>>,
    /// How long the first launch waits for the search.
    patience: Duration,
    first_tried_at: OnceLock<Instant>,
}

impl JobsLock {
    pub fn open(config: &Config, to_guard: UnixStream, patience: Duration) -> io::Result<Self> {
        let file = Arc::new(OnceLock::new());
        let (config, found) = (config.clone(), Arc::clone(&file));
        std::thread::Builder::new().name("jobs-lock".into()).spawn(move || {
            found.get_or_init(|| {
                let file = JobsFile::open(&config)?;
                send(&file.file, &to_guard);
                file.kill_leftovers();
                Some(file)
            });
        })?;
        Ok(Self { file, patience, first_tried_at: OnceLock::new() })
    }

    pub fn without_file() -> Self {
        Self {
            file: Arc::new(None.into()),
            patience: Duration::ZERO,
            first_tried_at: OnceLock::new(),
        }
    }

    /// Takes the lock, or keeps it. Returns false if a launch must wait.
    pub fn try_lock(&self) -> bool {
        match self.file.get() {
            Some(Some(file)) => file.try_lock(),
            Some(None) => true,
            None => self.first_tried_at.get_or_init(Instant::now).elapsed() > self.patience,
        }
    }

    /// Returns the file's notes, if it has been found and this command holds its lock.
    pub fn read_notes(&self) -> Option<(LaunchNotes, Vec<Note>)> {
        self.file.get()?.as_ref().filter(|file| file.try_lock())?.read_notes()
    }
}

struct JobsFile {
    file: Arc<File>,
    /// Notes say what to kill, so another user's are not read. Nor are they written through a link.
    is_own: bool,
}

impl JobsFile {
    /// An error is ignored here, because the library's start meets it too, and explains it better.
    fn open(config: &Config) -> Option<Self> {
        let path = config.make_state_file("jobs")?;
        let file = File::options().read(true).write(true).open(&path).ok()?;
        // Otherwise another worker could remove it as stale, before ours has taken its own lock.
        let _ = file.set_modified(SystemTime::now());
        let (opened, named) = (file.metadata().ok()?, path.symlink_metadata().ok()?);
        let is_own = opened.uid() == rustix::process::geteuid().as_raw()
            && (opened.dev(), opened.ino()) == (named.dev(), named.ino());
        Some(Self { file: Arc::new(file), is_own })
    }

    fn try_lock(&self) -> bool {
        flock(&self.file, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK)
    }

    fn read_notes(&self) -> Option<(LaunchNotes, Vec<Note>)> {
        let scope = pid_scope().filter(|_| self.is_own)?;
        Some(LaunchNotes::open(Arc::clone(&self.file), scope))
    }

    /// Notes in a file that nobody has locked are a dead command's, and Core is about to hear that
    /// its runs have failed. The lock is given back, since this command may be only a standby.
    fn kill_leftovers(&self) {
        if flock(&self.file, FlockOperation::NonBlockingLockExclusive).is_ok() {
            if let Some((_, earlier)) = self.read_notes() {
                Leftovers::find(earlier).kill_if_due();
            }
            let _ = flock(&self.file, FlockOperation::Unlock);
        }
    }
}

fn send(file: &File, to_guard: &UnixStream) {
    let descriptors = [file.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attachment = SendAncillaryBuffer::new(&mut space);
    attachment.push(SendAncillaryMessage::ScmRights(&descriptors));
    // The command keeps the other end too, so this does not depend on the guard being alive.
    let _ = sendmsg(to_guard, &[IoSlice::new(&[0])], &mut attachment, SendFlags::empty());
}
