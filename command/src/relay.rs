//! Takes what a job writes to one of its streams to Core, and to the command's own.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use synapsys::{Run, Stream};

use crate::console::Console;

/// Lines go on whole, so that two streams do not mix, unless they are longer than this.
const LONGEST_HELD: usize = 16 * 1024;

/// It lasts until its last writer has closed, even one that has left the job's group.
pub struct Relay {
    pipe: PipeReader,
    run: Arc<Run>,
    stream: Stream,
    console: Arc<Console>,
    held: Vec<u8>,
}

impl Relay {
    pub fn open(
        run: &Run,
        stream: Stream,
        console: &Arc<Console>,
    ) -> io::Result<(Self, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok((
            Self { pipe, run: run.share(), stream, console: Arc::clone(console), held: Vec::new() },
            writer,
        ))
    }

    pub fn belongs_to(&self, run: &Run) -> bool {
        std::ptr::eq(&*self.run, run)
    }

    /// Reads once. Returns false when the last writer has closed.
    pub fn pump(&mut self, scratch: &mut [u8]) -> bool {
        match self.pipe.read(scratch) {
            Ok(count @ 1..) => self.take(&scratch[..count]),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => {
                self.end_line();
                return false;
            }
        }
        true
    }

    /// Takes only what is there now, since a process that has left the group may never stop writing.
    pub fn drain(&mut self) {
        self.pump(&mut vec![0; rustix::io::ioctl_fionread(&self.pipe).unwrap_or(0) as usize]);
        self.end_line();
    }

    fn take(&mut self, bytes: &[u8]) {
        self.held.extend_from_slice(bytes);
        // A carriage return ends a frame of a progress line, unless a newline is about to follow.
        let settled = self.held.strip_suffix(b"\r").unwrap_or(&self.held);
        let whole = memchr::memrchr2(b'\n', b'\r', settled).map_or(0, |at| at + 1);
        self.pass_on(if self.held.len() - whole > LONGEST_HELD { self.held.len() } else { whole });
    }

    fn end_line(&mut self) {
        self.pass_on(self.held.len());
        let _ = self.run.write(self.stream, b"\n");
    }

    fn pass_on(&mut self, length: usize) {
        if length > 0 {
            let _ = self.run.write(self.stream, &self.held[..length]);
            self.console.copy(self.run.name(), &self.held[..length]);
            self.held.drain(..length);
        }
    }
}

impl AsFd for Relay {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
