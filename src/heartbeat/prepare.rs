//! What comes before the first beat: reading files, and the health check of `fail-fast`.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::beat::BeatSender;
use super::context::HeartbeatContext;
use super::driver::Driver;
use super::schedule::Heartbeat;
use super::source::{BeatSource, ScheduleSource};
use crate::error::{Error, Kind, Result, panics};
use crate::sync::{Offload, lock};
use crate::sys;
use crate::transport::Transport;

/// A heartbeat that has not begun.
pub struct Preparation {
    context: Arc<HeartbeatContext>,
    source: Arc<dyn BeatSource>,
    driver: Driver,
}

impl Preparation {
    pub fn new(
        context: Arc<HeartbeatContext>,
        schedule: Arc<dyn ScheduleSource>,
        source: Arc<dyn BeatSource>,
    ) -> Result<Self> {
        let driver = Driver::new(&context.waker, schedule)
            .map_err(|error| Error::system("set up the heartbeat", error))?;
        Ok(Self { context, source, driver })
    }

    /// Calls `read` on another thread, so that a shutdown need not wait for the disk.
    pub fn off_thread<T: Send + 'static>(
        &self,
        read: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.until_shutdown(Offload::default().run("synapsys-file", Duration::MAX, read))?
            .map_err(|error| Error::system("start a thread", error))?
    }

    /// Passes the health check, if the settings ask for one. Call it on a thread of the library's.
    pub fn check_core(self, mut transport: Transport) -> Result<Heartbeat> {
        if self.context.config.fail_fast {
            self.until_shutdown(transport.check_health())?.map_err(|failure| {
                let core = &self.context.core;
                Kind::Unreachable.because(format!("cannot reach Core at {core}: {}", failure.text))
            })?;
        }
        let sender = BeatSender::new(Arc::clone(&self.context), self.source, transport);
        Ok(Heartbeat::new(self.context, sender, self.driver))
    }

    /// Like `check_core`, for a thread of the host's.
    pub fn check_core_for_host(self, transport: Transport) -> Result<Heartbeat> {
        if self.context.config.fail_fast {
            wait_for_another_thread(move || self.check_core(transport))
        } else {
            self.check_core(transport)
        }
    }

    fn until_shutdown<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let result = self.driver.drive(work, |inputs| Some(inputs.deadlines?.began));
        result.ok_or_else(|| Kind::State.because("the worker was shut down while it was starting"))
    }
}

/// Does `work` on another thread, since the caller's may have a small stack, or be inside an async
/// runtime. If that thread does not come, as under the loader's lock, the caller does it after all.
fn wait_for_another_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    const THREADS_COME_WITHIN: Duration = Duration::from_millis(250);
    let work = Arc::new(Mutex::new(Some(work)));
    let (sender, receiver) = mpsc::channel();
    let shared_work = Arc::clone(&work);
    let spawned = sys::thread::spawn("synapsys-check", move || {
        // This is the step that needs the loader's lock, so it comes before taking the work.
        let _ = tokio::runtime::Handle::try_current();
        let work = lock(&shared_work).take();
        if let Some(work) = work {
            let _ = sender.send(panics::catch(work).and_then(|result| result));
        }
    });
    if let Ok(result) = receiver.recv_timeout(THREADS_COME_WITHIN) {
        return result;
    }
    let may_block_here = tokio::runtime::Handle::try_current().is_err();
    let work = if may_block_here { lock(&work).take() } else { None };
    match (work, spawned) {
        (Some(work), _) => sys::thread::without_sigpipe(work),
        (None, Ok(_)) => loop {
            match receiver.recv_timeout(sys::sanitizer::longest_sleep().unwrap_or(Duration::MAX)) {
                Ok(result) => return result,
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return Err(Kind::Internal.into()),
            }
        },
        (None, Err(error)) => Err(Error::system("start a thread", error)),
    }
}
