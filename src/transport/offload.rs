//! Runs a call that may hang on a thread that nobody has to wait for.
//!
//! tokio's blocking pool will not do: it panics when it can get no thread, and a runtime waits
//! for it when dropped.

use std::io;
use std::sync::Arc;

use tokio::sync::{Semaphore, oneshot};

use crate::sys;

const MAX_THREADS: usize = 8;

#[derive(Clone)]
pub struct Offload(Arc<Semaphore>);

impl Default for Offload {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_THREADS)))
    }
}

impl Offload {
    /// `too_late` gets the result if the caller has given up by then.
    pub async fn run<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce() -> T + Send + 'static,
        too_late: impl FnOnce(T) + Send + 'static,
    ) -> io::Result<T> {
        let permit = Arc::clone(&self.0).acquire_owned().await.map_err(io::Error::other)?;
        let (sender, receiver) = oneshot::channel();
        sys::thread::spawn(name, move || {
            sender.send(work()).unwrap_or_else(too_late);
            drop(permit);
        })?;
        receiver.await.map_err(io::Error::other)
    }
}
