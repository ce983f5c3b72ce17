//! An exclusive `flock` that a forked child does not keep.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{FlockOperation, flock};

use super::fork::{self, Gate};

pub struct FileLock {
    file: ManuallyDrop<File>,
    /// In a forked child this is out of date, and the fork handler has closed the file.
    generation: u32,
}

impl FileLock {
    pub fn open(path: &Path) -> io::Result<Self> {
        loop {
            let forks = fork::count();
            // The file is opened outside the gate, or a disk that hangs would hold up every fork.
            let file = File::options().create(true).append(true).open(path)?;
            let gate = Gate::hold();
            // A child forked since the `open` shares this file and would share its lock, so in that
            // case the file is opened again.
            if fork::count() == forks {
                gate.close_in_children(file.as_raw_fd());
                return Ok(Self { file: ManuallyDrop::new(file), generation: fork::generation() });
            }
        }
    }

    pub fn try_lock(&self) -> io::Result<bool> {
        match flock(&*self.file, FlockOperation::NonBlockingLockExclusive) {
            Err(rustix::io::Errno::WOULDBLOCK) => Ok(false),
            locked => Ok(locked.map(|()| true)?),
        }
    }

    pub fn unlock(&self) {
        let _ = flock(&*self.file, FlockOperation::Unlock);
    }

    /// Returns whether `path` still names the file that was opened.
    pub fn is_at(&self, path: &Path) -> bool {
        super::host::is_same_file(&self.file, path)
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        if self.generation == fork::generation() {
            self.unlock();
            Gate::hold().stop_closing_in_children(self.file.as_raw_fd());
            // SAFETY: the file is not used again. In a child it is closed already, and left alone.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}
