//! Keeps a Rust host's logger and subscriber off the heartbeat thread.
//!
//! reqwest and the crates under it emit `log` and `tracing` events, and `log` cannot be turned off
//! for one thread. So once the host listens to either, requests run on a thread of their own.

use std::pin::Pin;

use tokio::sync::{mpsc, oneshot};
use tracing::level_filters::LevelFilter;
use tracing::subscriber::{NoSubscriber, set_default};

use super::failure::{Cause, Failure};
use crate::sys;

type Request = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The thread ends when this is dropped. Nobody waits for that, since a logger may have blocked it.
#[derive(Default)]
pub struct HttpThread(Option<mpsc::Sender<Request>>);

impl HttpThread {
    /// Returns whether this call started the thread.
    pub fn start_if_needed(&mut self) -> Result<bool, Failure> {
        let is_running = self.0.as_ref().is_some_and(|requests| !requests.is_closed());
        let has_logger = log::max_level() != log::LevelFilter::Off;
        if is_running || !(has_logger || has_subscriber()) {
            return Ok(false);
        }
        let (sender, requests) = mpsc::channel(1);
        sys::thread::spawn("synapsys-http", || serve(requests)).map_err(|_| unavailable())?;
        self.0 = Some(sender);
        Ok(true)
    }

    /// Awaits `request` on the thread if that was started, and otherwise here.
    pub async fn run<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Result<T, Failure> {
        let Some(requests) = &self.0 else { return request.await };
        let (mut sender, receiver) = oneshot::channel();
        let answered = async move {
            tokio::select! {
                biased;
                () = sender.closed() => {} // The caller has given up.
                outcome = request => drop(sender.send(outcome)),
            }
        };
        requests.send(Box::pin(answered)).await.map_err(|_| unavailable())?;
        receiver.await.map_err(|_| unavailable())?
    }
}

fn serve(mut requests: mpsc::Receiver<Request>) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    while let Some(request) = runtime.block_on(requests.recv()) {
        // In a host without a subscriber, setting one would stop `tracing` from forwarding to `log`.
        let _silence = has_subscriber().then(|| set_default(NoSubscriber::new()));
        runtime.block_on(request);
    }
    Ok(())
}

fn has_subscriber() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

fn unavailable() -> Failure {
    Failure::new(Cause::Unreachable, "cannot start a thread for the request")
}
