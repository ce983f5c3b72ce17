//! Waiting, for a request or for the next beat, without missing a shutdown.

use std::os::fd::AsRawFd;
use std::pin::pin;
use std::sync::Arc;

use tokio::net::unix::pipe;
use tokio::runtime::{self, Runtime};

use super::{Ending, Subject};
use crate::sync::{self, Deadline};
use crate::sys::{self, doorbell::Doorbell};

/// The runtime turns only while one is in flight, because its timers would wake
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

    /// Gives up when a shutdown, even one that begins meanwhile, reaches the chosen deadline.
    pub fn drive<T>(
        &self,
        request: impl Future<Output = T>,
        cutoff: fn(Ending) -> Deadline,
    ) -> Option<T> {
        self.runtime.block_on(async {
            let outcome = self.watch(request, cutoff).await;
            // Lets the connection return to the pool, or close, before the runtime stands still.
            tokio::task::yield_now().await;
            outcome
        })
    }

    async fn watch<T>(
        &self,
        request: impl Future<Output = T>,
        cutoff: fn(Ending) -> Deadline,
    ) -> Option<T> {
        let mut request = pin!(request);
        loop {
            let deadline = self.subject.outlook().ending.and_then(cutoff);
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
