//! Waking the heartbeat thread, whether it sleeps or awaits a reply.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::PollFlags;
use tokio::net::unix::pipe::Receiver;

use super::{Flag, pipe};

#[derive(Default)]
pub struct Waker(Flag);

impl Waker {
    /// Async-signal-safe. Nobody hears it before `alarm`.
    pub fn wake(&self) {
        self.0.raise();
    }

    /// Call it inside the runtime that will await it.
    pub fn alarm(&self) -> io::Result<Alarm> {
        Receiver::from_owned_fd_unchecked(self.0.duplicate()?).map(Alarm)
    }

    pub fn leave_parent(&self) {
        self.0.leave_parent();
    }
}

pub struct Alarm(Receiver);

impl Alarm {
    /// Needs no runtime. It may end early.
    pub fn sleep_until(&self, deadline: Option<Instant>) {
        if pipe::wait(self.0.as_fd(), PollFlags::IN, deadline) {
            let _ = rustix::io::read(&self.0, &mut [0_u8; 256]);
        }
    }

    pub async fn woken(&self) {
        let _ = self.0.readable().await;
        let _ = self.0.try_read(&mut [0; 256]);
    }
}
