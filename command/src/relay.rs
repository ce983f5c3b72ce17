//! Reads one of a job's two pipes, and passes the text to the run, for Core, and to the command's
//! own stdout or stderr.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use synapsys::{Run, Stream};

use crate::local_output::LocalOutput;

/// A line is held back until it is whole, so that two streams do not mix within it. A line that
/// grows longer than this is passed on in pieces.
const MAX_PENDING_BYTES: usize = 16 * 1024;

/// A relay lasts until its pipe's last writer has closed, even one that has left the job's group.
pub struct Relay {
    pipe: PipeReader,
    run: Arc<Run>,
    stream: Stream,
    local_output: Arc<LocalOutput>,
    /// These bytes have been read, and not yet passed on.
    pending: Vec<u8>,
}

impl Relay {
    /// Returns the relay, and the end of its pipe that the job is to write to.
    pub fn open(
        run: &Run,
        stream: Stream,
        local_output: &Arc<LocalOutput>,
    ) -> io::Result<(Self, PipeWriter)> {
        let (pipe, writer) = io::pipe()?;
        // One thread serves all pipes, so a read must not block.
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let local_output = Arc::clone(local_output);
        Ok((Self { pipe, run: run.share(), stream, local_output, pending: Vec::new() }, writer))
    }

    pub fn belongs_to(&self, run: &Run) -> bool {
        std::ptr::eq(&*self.run, run)
    }

    /// Reads up to one buffer, and passes on the whole lines. Returns false once the pipe closes.
    pub fn read_once(&mut self, buffer: &mut [u8]) -> bool {
        match self.pipe.read(buffer).map_err(|error| error.kind()) {
            Ok(count @ 1..) => {
                self.pending.extend_from_slice(&buffer[..count]);
                self.pass_on_whole_lines();
                true
            }
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => true,
            Ok(0) | Err(_) => {
                self.end_line();
                false
            }
        }
    }

    /// Passes on all that is in the pipe now. It does not read to the pipe's end, since a process
    /// that has left the group may never stop writing.
    pub fn drain(&mut self) {
        let available = rustix::io::ioctl_fionread(&self.pipe).unwrap_or(0);
        self.read_once(&mut vec![0; available as usize]);
        self.end_line();
    }

    fn pass_on_whole_lines(&mut self) {
        // A carriage return ends one frame of a progress line. One at the very end is held back,
        // since it may be the first half of a CRLF.
        let searched = self.pending.strip_suffix(b"\r").unwrap_or(&self.pending);
        let whole_length = memchr::memrchr2(b'\n', b'\r', searched).map_or(0, |at| at + 1);
        if self.pending.len() - whole_length > MAX_PENDING_BYTES {
            self.pass_on(self.pending.len());
        } else {
            self.pass_on(whole_length);
        }
    }

    /// Passes on a last line that has no newline. The library drops the empty line that this makes
    /// if there was none.
    fn end_line(&mut self) {
        self.pass_on(self.pending.len());
        let _ = self.run.write(self.stream, b"\n");
    }

    /// Passes on the first `length` bytes that are pending.
    fn pass_on(&mut self, length: usize) {
        if length > 0 {
            // Once the run has ended this fails, and only the local copy is made.
            let _ = self.run.write(self.stream, &self.pending[..length]);
            self.local_output.queue_lines(self.run.name(), &self.pending[..length]);
            self.pending.drain(..length);
        }
    }
}

impl AsFd for Relay {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
