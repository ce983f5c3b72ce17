//! The messages that tell the guard process what to kill if the command dies.
//!
//! Each is one short write to a pipe, so messages from different processes cannot mix.

use std::io::{PipeReader, PipeWriter, Read, Write};

use crate::processes::process_table::ProcessIdentity;

#[derive(Clone, Copy)]
pub enum GuardMessage {
    Leader(ProcessIdentity),
    /// A process outside the leader's session, which may lose its parent.
    Descendant(ProcessIdentity),
    /// The launch is over, and its pids may be reused.
    Remove,
}

impl GuardMessage {
    /// This is async-signal-safe: it makes no allocation, and takes no lock.
    pub fn send(self, launch_number: u64, mut pipe: &PipeWriter) {
        let (kind, id) = match self {
            Self::Leader(id) => (0, id),
            Self::Descendant(id) => (1, id),
            Self::Remove => (2, ProcessIdentity { pid: 0, started: 0 }),
        };
        let fields = [launch_number, kind, id.pid as u64, id.started].map(u64::to_ne_bytes);
        // If the guard has died, the next one is told everything.
        let _ = pipe.write_all(fields.as_flattened());
    }

    /// Waits for the next message and its launch's number. Returns `None` once every writer has
    /// closed the pipe.
    pub fn receive(pipe: &mut PipeReader) -> Option<(u64, Self)> {
        let mut fields = [[0; 8]; 4];
        pipe.read_exact(fields.as_flattened_mut()).ok()?;
        let [launch_number, kind, pid, started] = fields.map(u64::from_ne_bytes);
        let id = ProcessIdentity { pid: pid as i32, started };
        let message = match kind {
            0 => Self::Leader(id),
            1 => Self::Descendant(id),
            _ => Self::Remove,
        };
        Some((launch_number, message))
    }
}
