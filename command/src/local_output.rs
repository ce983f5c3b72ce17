//! Copies the jobs' output to the command's own stdout or stderr.
//!
//! Whoever reads that stream may stop reading, and no job, beat or stop may wait for that. So lines
//! join a backlog, a thread writes the backlog out, and lines that do not fit are dropped and
//! counted.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

const MAX_BACKLOG_BYTES: usize = 4 * 1024 * 1024;
/// The thread reports its progress after each chunk, so a slow reader differs from a stuck one.
const CHUNK_BYTES: usize = 64 * 1024;
/// When the command ends, it gives up on a reader that takes this long over one chunk.
const STALL_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Backlog {
    /// Whole lines that wait for the thread.
    queued: Vec<u8>,
    /// The thread has taken this many bytes from `queued`, and has not yet written them.
    bytes_being_written: usize,
    /// This many lines were dropped since the last line that said so.
    dropped_lines: usize,
}

/// The command's own stdout, or its own stderr.
#[derive(Default)]
pub struct LocalOutput {
    backlog: Mutex<Backlog>,
    /// This is notified when lines are queued, and when a chunk has been written.
    changed: Condvar,
}

impl LocalOutput {
    /// Starts the thread that writes to `stream`. It lasts as long as the command.
    pub fn start(stream: impl AsFd) -> io::Result<Arc<Self>> {
        let file = File::from(stream.as_fd().try_clone_to_owned()?);
        let output = Arc::new(Self::default());
        let for_thread = Arc::clone(&output);
        std::thread::Builder::new()
            .name("synapsys-copy".into())
            .spawn(move || for_thread.write_for_ever(file))?;
        Ok(output)
    }

    /// Queues each line of `text`, with `prefix` and a colon before it. It never waits for a write.
    pub fn queue_lines(&self, prefix: &str, text: &[u8]) {
        let text = text.strip_suffix(b"\n").unwrap_or(text);
        let line_ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
        let mut backlog = self.lock_backlog();
        if backlog.queued.len() > MAX_BACKLOG_BYTES {
            backlog.dropped_lines += line_ends.count();
            return;
        }
        let mut start = 0;
        for end in line_ends {
            for part in [prefix.as_bytes(), b": ", &text[start..end], b"\n"] {
                backlog.queued.extend_from_slice(part);
            }
            start = end + 1;
        }
        self.changed.notify_all();
    }

    /// Waits until the backlog is written, or until the reader stalls. Returns the number of lost
    /// lines that the stream itself has not been told of.
    pub fn flush(&self) -> usize {
        let mut backlog = self.lock_backlog();
        while backlog.bytes_being_written > 0 || !backlog.queued.is_empty() {
            let wait;
            (backlog, wait) = self
                .changed
                .wait_timeout(backlog, STALL_TIMEOUT)
                .unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() {
                break;
            }
        }
        backlog.dropped_lines + memchr::memchr_iter(b'\n', &backlog.queued).count()
    }

    fn write_for_ever(&self, mut file: File) {
        let mut batch = Vec::new();
        loop {
            self.take_batch(&mut batch);
            for chunk in batch.chunks(CHUNK_BYTES) {
                write_all(&mut file, chunk);
                self.lock_backlog().bytes_being_written -= chunk.len();
                self.changed.notify_all();
            }
        }
    }

    /// Waits for lines, and replaces the contents of `batch` with all that are queued.
    fn take_batch(&self, batch: &mut Vec<u8>) {
        let mut backlog = self
            .changed
            .wait_while(self.lock_backlog(), |backlog| backlog.queued.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        batch.clear();
        std::mem::swap(batch, &mut backlog.queued);
        let dropped = std::mem::take(&mut backlog.dropped_lines);
        if dropped > 0 {
            let _ = writeln!(
                batch,
                "[Synapsys] {dropped} lines were dropped here: they were not read in time"
            );
        }
        backlog.bytes_being_written = batch.len();
    }

    fn lock_backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Unlike `Write::write_all`, this waits if another program that shares the descriptor has made it
/// non-blocking. After any other error, such as a reader that has gone, the bytes are discarded.
fn write_all(file: &mut File, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match file.write(bytes).map_err(|error| error.kind()) {
            Ok(count @ 1..) => bytes = &bytes[count..],
            Err(ErrorKind::WouldBlock) => {
                let _ = poll(&mut [PollFd::new(&*file, PollFlags::OUT)], None);
            }
            Err(ErrorKind::Interrupted) => {}
            _ => return,
        }
    }
}
