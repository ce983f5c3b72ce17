//! The command's own stdout or stderr, which may be blocked. A thread writes to it, and what that
//! cannot take is dropped and counted.

use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

const MAX_WAITING_BYTES: usize = 4 * 1024 * 1024;
/// At the end, a reader that takes this long over one piece is given up on.
const PATIENCE: Duration = Duration::from_millis(500);
const PIECE: usize = 64 * 1024;

#[derive(Default)]
struct Backlog {
    bytes: Vec<u8>,
    /// Taken by the thread, and not yet written.
    in_hand: usize,
    /// Lines, since the last time that was said.
    dropped: usize,
}

#[derive(Default)]
pub struct Console {
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

impl Console {
    pub fn open(stream: impl AsFd) -> io::Result<Arc<Self>> {
        let (console, file) = (Arc::<Self>::default(), stream.as_fd().try_clone_to_owned()?);
        let theirs = Arc::clone(&console);
        std::thread::Builder::new()
            .name("synapsys-copy".into())
            .spawn(move || theirs.pour(file.into()))?;
        Ok(console)
    }

    /// Each line goes behind `name`.
    pub fn copy(&self, name: &str, text: &[u8]) {
        let text = text.strip_suffix(b"\n").unwrap_or(text);
        let ends = memchr::memchr_iter(b'\n', text).chain([text.len()]);
        let mut backlog = self.backlog();
        if backlog.bytes.len() > MAX_WAITING_BYTES {
            backlog.dropped += ends.count();
            return;
        }
        let mut start = 0;
        for end in ends {
            for part in [name.as_bytes(), b": ", &text[start..end], b"\n"] {
                backlog.bytes.extend_from_slice(part);
            }
            start = end + 1;
        }
        self.changed.notify_all();
    }

    /// Waits for as long as there is progress. Returns how many lines go unwritten and unmentioned.
    pub fn finish(&self) -> usize {
        let mut backlog = self.backlog();
        while backlog.in_hand + backlog.bytes.len() > 0 {
            let wait;
            (backlog, wait) = self
                .changed
                .wait_timeout(backlog, PATIENCE)
                .unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() {
                break;
            }
        }
        backlog.dropped + memchr::memchr_iter(b'\n', &backlog.bytes).count()
    }

    fn pour(&self, mut file: std::fs::File) {
        let mut bytes = Vec::new();
        loop {
            let waiting = self.changed.wait_while(self.backlog(), |it| it.bytes.is_empty());
            let mut backlog = waiting.unwrap_or_else(PoisonError::into_inner);
            bytes.clear();
            std::mem::swap(&mut bytes, &mut backlog.bytes);
            if let dropped @ 1.. = std::mem::take(&mut backlog.dropped) {
                let _ = writeln!(
                    bytes,
                    "[Synapsys] {dropped} lines were dropped here: they were not read in time"
                );
            }
            backlog.in_hand = bytes.len();
            drop(backlog);
            for piece in bytes.chunks(PIECE) {
                write_all(&mut file, piece);
                self.backlog().in_hand -= piece.len();
                self.changed.notify_all();
            }
        }
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whoever shares the descriptor may have made it non-blocking. A closed one takes everything.
fn write_all(file: &mut std::fs::File, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match file.write(bytes).map_err(|error| error.kind()) {
            Ok(count @ 1..) => bytes = &bytes[count..],
            Err(ErrorKind::WouldBlock) => {
                _ = poll(&mut [PollFd::new(&*file, PollFlags::OUT)], None)
            }
            Err(ErrorKind::Interrupted) => {}
            _ => return,
        }
    }
}
