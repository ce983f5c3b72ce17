//! Copies the jobs' output to the command's own stdout or stderr.
//!
//! Whoever reads that stream may stop reading, and no job, beat or stop may wait for that. So lines
//! join a backlog, a thread writes the backlog out, and lines that do not fit are dropped and
//! counted.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};

use crate::output::backlog::{Backlog, Source, count_lines};

/// The thread reports its progress after each chunk, so a slow reader differs from a stuck one.
const CHUNK_BYTES: usize = 16 * 1024;
/// A flush with a deadline gives up early on a reader that takes this long over one chunk.
const STALL_TIMEOUT: Duration = Duration::from_millis(500);
/// A flush asks this often whether it should give up.
const GIVE_UP_INTERVAL: Duration = Duration::from_millis(20);

/// What becomes of text that finds the backlog full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenFull {
    Drop,
    /// The caller is to stop reading while [`LocalOutput::needs_pause`] says so.
    Keep,
}

#[derive(Default)]
struct State {
    backlog: Backlog,
    /// The thread has taken this many bytes from the backlog, and has not yet written them.
    bytes_being_written: usize,
    /// This many lines end in those bytes.
    lines_being_written: usize,
}

/// The command's own stdout, or its own stderr.
pub struct LocalOutput {
    state: Mutex<State>,
    /// This is notified when text is queued, and when a chunk has been written.
    changed: Condvar,
    when_full: WhenFull,
}

impl LocalOutput {
    /// Returns the outputs for stdout and stderr. Their threads last as long as the command.
    pub fn start_both(when_full: WhenFull) -> io::Result<(Arc<Self>, Arc<Self>)> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
        if identity(&stdout)? == identity(&stderr)? {
            // Two threads that wrote to one pipe or terminal would cut into each other's lines.
            let shared = Self::start(stdout, when_full)?;
            return Ok((Arc::clone(&shared), shared));
        }
        Ok((Self::start(stdout, when_full)?, Self::start(stderr, when_full)?))
    }

    fn start(file: File, when_full: WhenFull) -> io::Result<Arc<Self>> {
        let output = Arc::new(Self { state: Mutex::default(), changed: Condvar::new(), when_full });
        let for_thread = Arc::clone(&output);
        std::thread::Builder::new()
            .name("synapsys-copy".into())
            .spawn(move || for_thread.write_for_ever(file))?;
        Ok(output)
    }

    /// Queues text that may begin or end within a line. It never waits for a write.
    pub fn queue(&self, source: &Source, text: &[u8]) {
        let mut state = self.lock_state();
        if state.backlog.is_full() && self.when_full == WhenFull::Drop {
            state.backlog.count_as_dropped(text);
        } else {
            state.backlog.add(source, text);
            self.changed.notify_all();
        }
    }

    /// Ends the source's line, if it is unfinished.
    pub fn end_line_of(&self, source: &Source) {
        self.lock_state().backlog.end_line_of(source);
        self.changed.notify_all();
    }

    /// Queues one line of the command's own, which is never dropped for want of room.
    pub fn queue_message(&self, line: &str) {
        self.lock_state().backlog.add(&Source::new(String::new()), format!("{line}\n").as_bytes());
        self.changed.notify_all();
    }

    /// Returns whether no more should be read for now, since it could neither be kept nor dropped.
    pub fn needs_pause(&self) -> bool {
        self.when_full == WhenFull::Keep && self.lock_state().backlog.is_full()
    }

    /// Waits until the backlog is written, or until `should_give_up` says so. With a deadline it also
    /// ends then, or when the reader stalls. Returns the number of lines that were lost with no
    /// word to the stream itself.
    pub fn flush(
        &self,
        deadline: Option<Instant>,
        mut should_give_up: impl FnMut() -> bool,
    ) -> usize {
        let mut state = self.lock_state();
        let mut progressed_at = Instant::now();
        while state.bytes_being_written > 0 || !state.backlog.is_empty() {
            let is_late = deadline
                .is_some_and(|at| at <= Instant::now() || progressed_at.elapsed() > STALL_TIMEOUT);
            if is_late || should_give_up() {
                break;
            }
            let wait;
            (state, wait) = self
                .changed
                .wait_timeout(state, GIVE_UP_INTERVAL)
                .unwrap_or_else(PoisonError::into_inner);
            if !wait.timed_out() {
                progressed_at = Instant::now();
            }
        }
        state.lines_being_written + state.backlog.lines_not_taken()
    }

    fn write_for_ever(&self, mut file: File) {
        loop {
            let batch = self.take_batch();
            let mut rest = batch.as_slice();
            while !rest.is_empty() {
                let chunk;
                (chunk, rest) = rest.split_at(chunk_length(rest));
                write_all(&mut file, chunk);
                let mut state = self.lock_state();
                state.bytes_being_written -= chunk.len();
                state.lines_being_written -= count_lines(chunk);
                self.changed.notify_all();
            }
        }
    }

    /// Waits for text, and returns all that is queued.
    fn take_batch(&self) -> Vec<u8> {
        let mut state = self
            .changed
            .wait_while(self.lock_state(), |state| state.backlog.is_empty())
            .unwrap_or_else(PoisonError::into_inner);
        let batch = state.backlog.take();
        state.bytes_being_written = batch.len();
        state.lines_being_written = count_lines(&batch);
        batch
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A chunk ends with a line where it can, since the library writes its messages between chunks.
fn chunk_length(text: &[u8]) -> usize {
    let longest = &text[..text.len().min(CHUNK_BYTES)];
    memchr::memrchr(b'\n', longest).map_or(longest.len(), |at| at + 1)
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
