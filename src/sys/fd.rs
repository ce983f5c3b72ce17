//! Plain descriptor calls.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

/// A close-on-exec pipe whose reading end never blocks.
pub fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    set_nonblocking(reader.as_raw_fd())?;
    Ok((reader, writer))
}

pub(super) fn set_nonblocking(fd: RawFd) -> io::Result<()> {
    // SAFETY: F_SETFL takes an integer and touches no memory.
    match unsafe { libc::fcntl(fd, libc::F_SETFL, libc::O_NONBLOCK) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

pub fn bytes_waiting(pipe: &PipeReader) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, to `count`.
    unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut count) };
    count as usize
}

/// Returns whether the descriptor is readable. The wait may end early.
pub fn wait_readable(fd: RawFd, deadline: Option<Instant>) -> bool {
    poll(fd, libc::POLLIN, deadline)
}

fn poll(fd: RawFd, events: libc::c_short, deadline: Option<Instant>) -> bool {
    let timeout = deadline.map_or(-1, |deadline| {
        let left = deadline.saturating_duration_since(Instant::now());
        left.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(libc::c_int::MAX)
    });
    let mut watched = libc::pollfd { fd, events, revents: 0 };
    // SAFETY: `watched` is the one entry that the count promises.
    unsafe { libc::poll(&mut watched, 1, timeout) > 0 }
}

/// Bypasses `io::stderr`, whose lock a forked child could inherit held.
pub fn write_to_stderr(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        // SAFETY: the pointer and the length come from one slice.
        let written =
            unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
        match usize::try_from(written).map_err(|_| io::Error::last_os_error().kind()) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            Err(io::ErrorKind::Interrupted) => {}
            Err(io::ErrorKind::WouldBlock) => _ = poll(libc::STDERR_FILENO, libc::POLLOUT, None),
            _ => return,
        }
    }
}

/// Writes one short line from a thread of the host's, unless that would block or raise SIGPIPE.
pub fn offer_to_stderr(line: &str) {
    if poll(libc::STDERR_FILENO, libc::POLLOUT, Some(Instant::now())) {
        super::thread::without_sigpipe(|| write_to_stderr(line.as_bytes()));
    }
}
