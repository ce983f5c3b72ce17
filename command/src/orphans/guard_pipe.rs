//! The pipe to the guard, which must not hold up the command when the guard does not read it.

use std::io::PipeWriter;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, kill_process};

const READ_TIMEOUT: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

pub struct GuardPipe {
    pub writer: PipeWriter,
    pub guard: Pid,
}

impl GuardPipe {
    /// Returns the writer if it takes a message at once. A guard that lets the pipe fill up is
    /// continued. If that does not help it is killed, and the next one is told everything.
    pub fn with_room(&self) -> Option<&PipeWriter> {
        if self.stays_full_for(Timespec::default()) {
            let _ = kill_process(self.guard, Signal::CONT);
            if self.stays_full_for(READ_TIMEOUT) {
                let _ = kill_process(self.guard, Signal::KILL);
                return None;
            }
        }
        Some(&self.writer)
    }

    /// The pipe of a dead guard is not full, so its pid is never signalled.
    fn stays_full_for(&self, time: Timespec) -> bool {
        let mut descriptors = [PollFd::new(&self.writer, PollFlags::OUT)];
        retry_on_intr(|| poll(&mut descriptors, Some(&time))) == Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_suspended_reader_is_continued_and_one_that_never_reads_is_killed() {
        for (script, reads) in [("kill -STOP $$; exec cat", true), ("exec sleep 60", false)] {
            let (reader, writer) = std::io::pipe().unwrap();
            let mut child = Command::new("sh")
                .args(["-c", script])
                .stdin(reader)
                .stdout(Stdio::null())
                .spawn()
                .unwrap();
            let pipe = GuardPipe { writer, guard: Pid::from_child(&child) };
            if reads {
                rustix::process::waitpid(Some(pipe.guard), rustix::process::WaitOptions::UNTRACED)
                    .unwrap();
            }
            let write = |_| pipe.with_room().is_some_and(|mut it| it.write_all(&[0; 512]).is_ok());
            assert_eq!((0..4096).all(write), reads);
            drop(pipe);
            assert_eq!(child.wait().unwrap().success(), reads);
        }
    }
}
