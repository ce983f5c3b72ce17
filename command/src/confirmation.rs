//! Acknowledges a start, and waits until its job may be launched.
//!
//! That waits for the disk and then for Core, which the supervisor's loop must not do. Each start
//! has its own thread, so that the starts of one reply share their syncs and one extra beat.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::thread;

use synapsys::Run;

#[derive(Clone, Copy)]
pub enum Answer {
    /// The start is acknowledged, so the job must be run or failed.
    Begin,
    /// The start was withdrawn before it was acknowledged, so the job must not run.
    Withdrawn,
}

pub struct Confirmation(Arc<OnceLock<Answer>>);

impl Confirmation {
    /// `run` is a reserved one. A byte is written to `waker` once there is an answer.
    pub fn start(run: &Run, waker: &Arc<UnixStream>) -> io::Result<Self> {
        let answer = Arc::new(OnceLock::new());
        let (run, waker, shared_answer) = (run.share(), Arc::clone(waker), Arc::clone(&answer));
        thread::Builder::new().name("confirm".into()).spawn(move || {
            let _ = shared_answer.set(confirm_and_wait(&run));
            let _ = (&*waker).write_all(&[0]);
        })?;
        Ok(Self(answer))
    }

    pub fn answer(&self) -> Option<Answer> {
        self.0.get().copied()
    }
}

fn confirm_and_wait(run: &Run) -> Answer {
    if run.confirm().is_err() {
        return Answer::Withdrawn;
    }
    run.wait_to_begin(None);
    Answer::Begin
}
