//! Waiting, for a request or for the next beat, without missing a shutdown.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{self, Runtime};

use super::source::{ScheduleInputs, ScheduleSource};
use crate::sync::{self, Deadline};
use crate::sys::{Alarm, HeartbeatWaker};

/// The heartbeat thread's two ways to wait. The async runtime turns only while a request is in
/// flight, because its timers would wake the thread several times in each interval.
pub struct Driver {
    alarm: Alarm,
    runtime: DroppableRuntime,
    source: Arc<dyn ScheduleSource>,
}

/// A runtime that can be dropped inside the host's async code, as by a start that fails. A plain
/// one panics there.
struct DroppableRuntime(Option<Runtime>);

impl DroppableRuntime {
    fn get(&self) -> &Runtime {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl Drop for DroppableRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Driver {
    pub fn new(waker: &HeartbeatWaker, source: Arc<dyn ScheduleSource>) -> io::Result<Self> {
        let mut builder = runtime::Builder::new_current_thread();
        builder.enable_io().enable_time().max_io_events_per_tick(8);
        let runtime = DroppableRuntime(Some(builder.build()?));
        let alarm = {
            let _inside = runtime.get().enter();
            waker.alarm()?
        };
        Ok(Self { alarm, runtime, source })
    }

    /// Lets the worker do what is due, and asks it how things stand. Every wake-up leads here.
    pub fn refresh_inputs(&self) -> ScheduleInputs {
        self.source.run_due_work();
        self.source.schedule_inputs()
    }

    /// Ends early when the heartbeat is woken.
    pub fn sleep_until(&self, deadline: Deadline) {
        self.alarm.sleep_until(deadline);
    }

    /// Sleeps for the whole time. Returns false if a shutdown's budget ended first.
    pub fn pause(&self, time: Duration) -> bool {
        let end = self.refresh_inputs().deadlines.and_then(|deadlines| deadlines.final_beat);
        let deadline = sync::earlier(sync::after(Some(time)), end);
        while !sync::has_passed(deadline) {
            self.sleep_until(deadline);
        }
        !sync::has_passed(end)
    }

    /// Gives up at the deadline that `cutoff` makes of the inputs, which may change meanwhile.
    pub fn drive<T>(
        &self,
        request: impl Future<Output = T>,
        cutoff: impl FnMut(ScheduleInputs) -> Deadline,
    ) -> Option<T> {
        self.runtime.get().block_on(self.watch(request, cutoff))
    }

    async fn watch<T>(
        &self,
        request: impl Future<Output = T>,
        mut cutoff: impl FnMut(ScheduleInputs) -> Deadline,
    ) -> Option<T> {
        let mut request = pin!(request);
        loop {
            let inputs = self.refresh_inputs();
            let deadline = cutoff(inputs);
            if sync::has_passed(deadline) {
                return None;
            }
            let timer = async {
                match sync::earlier(deadline, inputs.next_timer) {
                    Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                result = &mut request => return Some(result),
                () = timer => {}
                () = self.alarm.woken() => {}
            }
        }
    }
}
