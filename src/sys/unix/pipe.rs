//! Pipes, and waiting for them.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

/// Close-on-exec, with a reading end that never blocks.
pub(super) fn open() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&reader, true)?;
    Ok((reader, writer))
}

/// Returns whether the descriptor is ready. The wait may end early.
pub(super) fn wait(fd: BorrowedFd, ready: PollFlags, deadline: Option<Instant>) -> bool {
    let timeout = deadline.map(time_until);
    rustix::event::poll(&mut [PollFd::new(&fd, ready)], timeout.as_ref()) == Ok(1)
}

pub(super) fn time_until(deadline: Instant) -> Timespec {
    // Short enough for every platform's idea of a timeout.
    const LONGEST: Duration = Duration::from_millis(i32::MAX as u64);
    let left = deadline.saturating_duration_since(Instant::now()).min(LONGEST);
    Timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos() as _ }
}

pub struct OutputPipe(PipeReader);

impl OutputPipe {
    pub fn open() -> io::Result<(Self, PipeWriter)> {
        open().map(|(reader, writer)| (Self(reader), writer))
    }

    /// Until there is something to read, or the last writer has closed. It may end early.
    pub fn wait(&self) {
        wait(self.0.as_fd(), PollFlags::IN, None);
    }

    /// Never waits. `None` once the last writer has closed.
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
