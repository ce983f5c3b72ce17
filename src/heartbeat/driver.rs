//! Waiting, for a request or for the next beat, without missing a shutdown.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{self, Runtime};

use super::{Outlook, Subject};
use crate::sync::{self, Deadline};
use crate::sys::{Alarm, Waker};

/// The runtime turns only while a request is in flight, because its timers would wake
/// the thread several times in each interval.
pub struct Driver {
    alarm: Alarm,
    runtime: OwnRuntime,
    subject: Arc<dyn Subject>,
}

/// A start that fails drops it on the host's thread, where the usual way panics inside async code.
struct OwnRuntime(Option<Runtime>);

impl OwnRuntime {
    fn get(&self) -> &Runtime {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Driver {
    pub fn new(waker: &Waker, subject: Arc<dyn Subject>) -> io::Result<Self> {
        let mut builder = runtime::Builder::new_current_thread();
        builder.enable_io().enable_time().max_io_events_per_tick(8);
        let runtime = OwnRuntime(Some(builder.build()?));
        let alarm = {
            let _inside = runtime.get().enter();
            waker.alarm()?
        };
        Ok(Self { alarm, runtime, subject })
    }

    /// Ends early when the heartbeat is woken.
    pub fn sleep_until(&self, deadline: Deadline) {
        self.alarm.sleep_until(deadline);
    }

    /// Returns whether the shutdown's budget outlasted the pause.
    pub fn pause(&self, time: Duration) -> bool {
        let end = self.subject.attend().ending.and_then(|ending| ending.final_beat);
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
        self.runtime.get().block_on(self.watch(request, cutoff))
    }

    async fn watch<T>(
        &self,
        request: impl Future<Output = T>,
        mut cutoff: impl FnMut(Outlook) -> Deadline,
    ) -> Option<T> {
        let mut request = pin!(request);
        loop {
            let deadline = cutoff(self.subject.attend());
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
                () = self.alarm.woken() => {}
            }
        }
    }
}
