//! The lock on `STEM.jobs`, which keeps a successor from launching while our jobs may still run.
//!
//! The file is opened on a thread of its own, since the search for the default folder can hang.
//! By then the guard has been forked, so the open file is sent to a socket of the guard's. It need
//! not be received: it stays open there, and so locked, until the guard ends.

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use synapsys::Config;

pub struct JobsLock {
    /// This is set when the search ends, to `None` if there is no such file.
    file: Arc<OnceLock<Option<File>>>,
    /// How long the first launch waits for the search.
    patience: Duration,
    first_tried_at: OnceLock<Instant>,
}

impl JobsLock {
    pub fn open(config: &Config, to_guard: UnixStream, patience: Duration) -> io::Result<Self> {
        let file = Arc::new(OnceLock::new());
        let (config, found) = (config.clone(), Arc::clone(&file));
        std::thread::Builder::new().name("jobs-lock".into()).spawn(move || {
            found.get_or_init(|| open_file(&config).inspect(|file| send(file, &to_guard)));
        })?;
        Ok(Self { file, patience, first_tried_at: OnceLock::new() })
    }

    /// Takes the lock, or keeps it. Returns false if a launch must wait.
    pub fn try_lock(&self) -> bool {
        match self.file.get() {
            Some(Some(file)) => {
                flock(file, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK)
            }
            Some(None) => true,
            None => self.first_tried_at.get_or_init(Instant::now).elapsed() > self.patience,
        }
    }
}

/// An error is ignored here, because the library's start meets it too, and explains it better.
fn open_file(config: &Config) -> Option<File> {
    let file = File::options().append(true).open(config.make_state_file("jobs")?).ok()?;
    // Otherwise another worker could remove it as stale, before ours has taken its own lock.
    let _ = file.set_modified(SystemTime::now());
    Some(file)
}

fn send(file: &File, to_guard: &UnixStream) {
    let descriptors = [file.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attachment = SendAncillaryBuffer::new(&mut space);
    attachment.push(SendAncillaryMessage::ScmRights(&descriptors));
    // If the guard has died the jobs still run, and the supervisor gives a warning.
    let _ = sendmsg(to_guard, &[IoSlice::new(&[0])], &mut attachment, SendFlags::empty());
}
