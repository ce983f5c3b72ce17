//! Reads one of a job's two pipes, and passes the text to the run, for Core, and to the command's
//! own stdout or stderr.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use synapsys::{Run, Stream};

use crate::output::backlog::Source;
use crate::output::local_output::LocalOutput;

/// A line is held back until it is whole, so that two streams do not mix within it. A line that
/// grows longer than this is passed on in pieces.
const MAX_PENDING_BYTES: usize = 1024 * 1024;
/// No pipe holds more than this, so what comes after it was written after the drain began.
const MAX_DRAINED_BYTES: usize = 1024 * 1024;

/// Where the command's own copy of a pipe's text goes.
pub struct LocalCopy {
    pub output: Arc<LocalOutput>,
    pub source: Source,
}

/// A relay lasts until its pipe's last writer has closed, even one that has left the run.
pub struct Relay {
    pipe: File,
    run: Arc<Run>,
    stream: Stream,
    local_copy: LocalCopy,
    /// These bytes have been read, and not yet passed on.
    pending: Vec<u8>,
}

impl Relay {
    pub fn new(pipe: File, run: &Run, stream: Stream, local_copy: LocalCopy) -> Self {
        Self { pipe, run: run.share(), stream, local_copy, pending: Vec::new() }
    }

    pub fn belongs_to(&self, run: &Run) -> bool {
        std::ptr::eq(&*self.run, run)
    }

    /// Reads up to one buffer, and passes on the whole lines. Returns false once the pipe closes.
    pub fn read_once(&mut self, buffer: &mut [u8]) -> bool {
        match self.pipe.read(buffer).map_err(|error| error.kind()) {
            Ok(count @ 1..) => {
                self.take_in(&buffer[..count]);
                true
            }
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => true,
            // A pseudo-terminal ends with an error.
            Ok(0) | Err(_) => {
                self.end_line();
                false
            }
        }
    }

    /// Passes on all that is in the pipe now. It does not read to the pipe's end, since a process
    /// that has left the run may never stop writing.
    pub fn drain(&mut self) {
        let mut text = Vec::new();
        // The error that an empty pipe gives leaves what was read before it in `text`.
        let _ = (&self.pipe).take(MAX_DRAINED_BYTES as u64).read_to_end(&mut text);
        self.take_in(&text);
        self.end_line();
    }

    /// Passes on the lines that `text` completes, and keeps the rest.
    fn take_in(&mut self, text: &[u8]) {
        // Of what was held back, only a last carriage return can end anything.
        let from = self.pending.len().saturating_sub(1);
        self.pending.extend_from_slice(text);
        // A carriage return ends one frame of a progress line. One at the very end is held back,
        // since it may be the first half of a CRLF.
        let searched = &self.pending[from..];
        let searched = searched.strip_suffix(b"\r").unwrap_or(searched);
        let whole_length = memchr::memrchr2(b'\n', b'\r', searched).map_or(0, |at| from + at + 1);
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
        self.local_copy.output.end_line_of(&self.local_copy.source);
    }

    /// Passes on the first `length` bytes that are pending.
    fn pass_on(&mut self, length: usize) {
        if length > 0 {
            // Once the run has ended this fails, and only the local copy is made.
            let _ = self.run.write(self.stream, &self.pending[..length]);
            self.local_copy.output.queue(&self.local_copy.source, &self.pending[..length]);
            self.pending = self.pending.split_off(length);
        }
    }
}

impl AsFd for Relay {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
