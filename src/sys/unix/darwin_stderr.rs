//! Writes to stderr on macOS, where a signal mask is no shield against SIGPIPE.
//!
//! Darwin sends that signal to the process, so any thread of the host's may take it. Only
//! `F_SETNOSIGPIPE` prevents it, and that belongs to the open file, which the host and its children
//! share. So nothing is written to a pipe that is broken already, and the flag is set only during a
//! write that will not block. It then matters only if the reader leaves at that very moment.
//!
//! The library's other writes need none of this. Its sockets are made with `SO_NOSIGPIPE`, and it
//! keeps both ends of a `Flag` open.

use rustix::event::{PollFd, PollFlags};
use rustix::fs::FileType;
use rustix::io::{Errno, Result};
use rustix::stdio::stderr;

// These are from <sys/fcntl.h>, and the libc crate lacks them.
const F_SETNOSIGPIPE: libc::c_int = 73;
const F_GETNOSIGPIPE: libc::c_int = 74;
/// A pipe that polls as writable has room for this much.
const PIPE_BUF: usize = 512;

/// Like `write`, it may take only the first part of `bytes`.
pub(super) fn write(bytes: &[u8]) -> Result<usize> {
    let kind = FileType::from_raw_mode(rustix::fs::fstat(stderr())?.st_mode);
    if !matches!(kind, FileType::Fifo | FileType::Socket) {
        return rustix::io::write(stderr(), bytes);
    }
    let mut polled = [PollFd::from_borrowed_fd(stderr(), PollFlags::OUT)];
    rustix::event::poll(&mut polled, None)?;
    if polled[0].revents().intersects(PollFlags::HUP | PollFlags::ERR) {
        return Err(Errno::PIPE);
    }
    // SAFETY: both commands take and give only numbers.
    let fcntl = |command, value: libc::c_int| unsafe { libc::fcntl(2, command, value) };
    let was_set = fcntl(F_GETNOSIGPIPE, 0) > 0;
    if !was_set && fcntl(F_SETNOSIGPIPE, 1) < 0 {
        // A socket refuses options once it has been shut down.
        return Err(Errno::PIPE);
    }
    let written = rustix::io::write(stderr(), &bytes[..bytes.len().min(PIPE_BUF)]);
    if !was_set {
        fcntl(F_SETNOSIGPIPE, 0);
    }
    written
}
