//! The messages that tell the guard process which process groups to kill if the command dies.
//!
//! A message is the number of a launch, and then the pid of its group's leader, or 0 once the group
//! is gone. It is one short write to a pipe, so messages from different processes cannot mix.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::sync::Arc;

use rustix::process::{Pid, getpid};

/// The place of one launch in the guard's list of process groups.
#[derive(Clone)]
pub struct GuardEntry {
    pipe: Arc<PipeWriter>,
    launch_number: u32,
}

impl GuardEntry {
    /// The guard learns of the entry only at [`add_this_process`](Self::add_this_process).
    pub fn new(pipe: Arc<PipeWriter>, launch_number: u32) -> Self {
        Self { pipe, launch_number }
    }

    /// The new process calls this itself, before its `exec`, so that the job never runs unknown to
    /// the guard. It must therefore stay async-signal-safe: no allocation, and no lock.
    pub fn add_this_process(&self) {
        self.send(getpid().as_raw_nonzero().get());
    }

    /// Tells the guard that the group is gone, so that it cannot kill a later one with that id.
    pub fn remove(&self) {
        self.send(0);
    }

    fn send(&self, leader: i32) {
        let mut message = [0; 8];
        message[..4].copy_from_slice(&self.launch_number.to_ne_bytes());
        message[4..].copy_from_slice(&leader.to_ne_bytes());
        // If the guard has died the job still runs, and the supervisor gives a warning.
        let _ = (&*self.pipe).write(&message);
    }
}

pub enum GuardMessage {
    Add { launch_number: u32, leader: Pid },
    Remove { launch_number: u32 },
}

impl GuardMessage {
    /// Waits for the next message. Returns `None` once every writer has closed the pipe.
    pub fn receive(pipe: &mut PipeReader) -> Option<Self> {
        let mut field = [0; 4];
        pipe.read_exact(&mut field).ok()?;
        let launch_number = u32::from_ne_bytes(field);
        pipe.read_exact(&mut field).ok()?;
        Some(match Pid::from_raw(i32::from_ne_bytes(field)) {
            Some(leader) => Self::Add { launch_number, leader },
            None => Self::Remove { launch_number },
        })
    }
}
