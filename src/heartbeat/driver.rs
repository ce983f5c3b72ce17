//! Waiting, for a request or for the next beat, without missing a shutdown.

use std::os::fd::AsRawFd;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::unix::pipe;
use tokio::runtime::{self, Runtime};

use super::{Outlook, Subject};
use crate::sync::{self, Deadline};
use crate::sys::{self, doorbell::Doorbell};

/// The runtime turns only while a request is in flight, because its timers would wake
/// the thread several times in each interval.
pub struct Driver {
    doorbell: Arc<Doorbell>,
    wake: pipe::Receiver,
    runtime: Runtime,
    subject: Arc<dyn Subject>,
}

impl Driver {
    pub fn new(doorbell: Arc<Doorbell>, subject: Arc<dyn Subject>) -> std::io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_io()
            .enable_time()
            .max_io_events_per_tick(8)
            .build()?;
        let wake = {
            let _inside = runtime.enter();
            pipe::Receiver::from_owned_fd_unchecked(doorbell.duplicate()?)?
        };
        Ok(Self { doorbell, wake, runtime, subject })
    }

    /// Ends early when the doorbell rings.
    pub fn sleep_until(&self, deadline: Deadline) {
        if sys::fd::wait_readable(self.wake.as_raw_fd(), deadline) {
            self.doorbell.silence();
        }
    }

    /// Returns whether the shutdown's budget outlasted the pause.
    pub fn pause(&self, time: Duration) -> bool {
        let end = self.subject.outlook().ending.and_then(|ending| ending.final_beat);
        let deadline = sync::earlier(sync::after(Some(time)), end);
        while !sync::has_passed(deadline) {
            self.sleep_until(deadline);
        }
        !sync::has_passed(end)
    }

    /// Gives up at the deadline that `cutoff` makes of the outlook, which may change meanwhile.
    pub fn drive<T>(
        &self,
        request: impl Future<Output = T>,
        cutoff: impl FnMut(Outlook) -> Deadline,
    ) -> Option<T> {
        self.runtime.block_on(self.watch(request, cutoff))
    }

    async fn watch<T>(
        &self,
        request: impl Future<Output = T>,
        mut cutoff: impl FnMut(Outlook) -> Deadline,
    ) -> Option<T> {
        let mut request = pin!(request);
        loop {
            let deadline = cutoff(self.subject.outlook());
            if sync::has_passed(deadline) {
                return None;
            }
            let expiry = async {
                match deadline {
                    Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                outcome = &mut request => return Some(outcome),
                () = expiry => return None,
                _ = self.wake.readable() => drop(self.wake.try_read(&mut [0; 256])),
            }
        }
    }
}
