//! Runs a call that may hang on a thread that nobody has to wait for.
//!
//! tokio's blocking pool will not do: it panics when it can get no thread, and a runtime waits
//! for it when dropped.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

use super::lock;
use crate::sys;

const MAX_THREADS: usize = 8;

pub struct Offload<T> {
    threads: Arc<Semaphore>,
    /// The result of a call that was given up on.
    late: Arc<Mutex<Option<T>>>,
}

impl<T> Default for Offload<T> {
    fn default() -> Self {
        Self { threads: Arc::new(Semaphore::new(MAX_THREADS)), late: Arc::default() }
    }
}

impl<T: Send + 'static> Offload<T> {
    /// If `work` outlasts `limit`, the late result of an earlier call stands in for it. So a
    /// disk or a resolver that is always slow still works, one call behind.
    pub async fn run(
        &self,
        name: &str,
        limit: Duration,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let outcome = tokio::time::timeout(limit, self.spawn(name, work)).await;
        let late = lock(&self.late).take();
        outcome.unwrap_or_else(|_| late.ok_or(io::ErrorKind::TimedOut.into()))
    }

    pub fn has_late_result(&self) -> bool {
        lock(&self.late).is_some()
    }

    async fn spawn(&self, name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        let permit = Arc::clone(&self.threads).acquire_owned().await.map_err(io::Error::other)?;
        let (sender, receiver) = oneshot::channel();
        let late = Arc::clone(&self.late);
        sys::thread::spawn(name, move || {
            if let Err(result) = sender.send(work()) {
                *lock(&late) = Some(result);
            }
            drop(permit);
        })?;
        receiver.await.map_err(io::Error::other)
    }
}
