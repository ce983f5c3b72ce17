//! Acknowledges starts on other threads.
//!
//! That waits for the disk, which the supervisor's loop must not do. Many are confirmed at once, so
//! that the starts of one reply share their syncs and are in time for one extra beat.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

use synapsys::Run;

const MAX_THREADS: usize = 64;

#[derive(Clone, Copy)]
pub enum Answer {
    /// The job must be run or failed.
    Acknowledged,
    /// The start was withdrawn first, so the job must not run.
    Withdrawn,
}

/// It is empty until there is an answer.
pub type Confirmation = Arc<OnceLock<Answer>>;

#[derive(Default)]
struct Queue {
    starts: VecDeque<(Arc<Run>, Confirmation)>,
    /// A thread ends when it finds no start.
    threads: usize,
}

pub struct Confirmer {
    queue: Mutex<Queue>,
    waker: UnixStream,
}

impl Confirmer {
    /// A byte is written to `waker` after each answer.
    pub fn new(waker: UnixStream) -> io::Result<Arc<Self>> {
        waker.set_nonblocking(true)?;
        Ok(Arc::new(Self { queue: Mutex::default(), waker }))
    }

    /// `run` is a reserved one. This fails only if there is no thread at all to confirm it.
    pub fn submit(self: &Arc<Self>, run: &Run) -> io::Result<Confirmation> {
        let mut queue = self.queue();
        if queue.threads < MAX_THREADS {
            let confirmer = Arc::clone(self);
            match thread::Builder::new().name("confirm".into()).spawn(move || confirmer.work()) {
                Ok(_) => queue.threads += 1,
                Err(error) if queue.threads == 0 => return Err(error),
                Err(_) => {}
            }
        }
        let confirmation = Confirmation::default();
        queue.starts.push_back((run.share(), Arc::clone(&confirmation)));
        Ok(confirmation)
    }

    fn work(&self) {
        while let Some((run, confirmation)) = self.take_start_or_retire() {
            let answer = run.confirm().map_or(Answer::Withdrawn, |()| Answer::Acknowledged);
            let _ = confirmation.set(answer);
            // If the pipe is full, the loop is about to turn anyway.
            let _ = (&self.waker).write(&[0]);
        }
    }

    fn take_start_or_retire(&self) -> Option<(Arc<Run>, Confirmation)> {
        let mut queue = self.queue();
        let start = queue.starts.pop_front();
        if start.is_none() {
            queue.threads -= 1;
        }
        start
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
