//! Pipes, and waiting for them.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, Timespec};

/// Opens a pipe that is close-on-exec, and whose reading end never blocks.
pub(super) fn open() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&reader, true)?;
    Ok((reader, writer))
}

/// Waits until the descriptor is ready. A signal may end the wait early.
pub(super) fn wait(fd: BorrowedFd, ready: PollFlags) {
    let _ = rustix::event::poll(&mut [PollFd::new(&fd, ready)], None);
}

pub(super) fn is_ready(fd: BorrowedFd, ready: PollFlags) -> bool {
    rustix::event::poll(&mut [PollFd::new(&fd, ready)], Some(&Timespec::default())) == Ok(1)
}

pub struct OutputPipe(PipeReader);

impl OutputPipe {
    pub fn open() -> io::Result<(Self, PipeWriter)> {
        open().map(|(reader, writer)| (Self(reader), writer))
    }

    /// Waits until there is something to read, or the last writer has closed. It may end early.
    pub fn wait(&self) {
        wait(self.0.as_fd(), PollFlags::IN);
    }

    /// Never waits. Returns `None` once the last writer has closed.
    pub fn read(&self, bytes: &mut [u8]) -> Option<usize> {
        match (&self.0).read(bytes).map_err(|error| error.kind()) {
            Ok(count @ 1..) => Some(count),
            Err(io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Some(0),
            Ok(0) | Err(_) => None,
        }
    }

    pub fn bytes_waiting(&self) -> usize {
        rustix::io::ioctl_fionread(&self.0).unwrap_or(0) as usize
    }
}
