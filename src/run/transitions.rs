//! A run's way from a reserved start to its end.
//!
//! ```text
//! Reserved --begin--> Running --finish_body--> BodyDone --end_if_over--> Ended
//!     '------------------------end_unbegun---------------------------------^
//! ```

use std::io;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;

use super::handle::{Body, Run};
use super::outcome::Stopper;
use super::progress::{HostedHook, Progress, Stage};
use crate::error::{Kind, Result};
use crate::output::plain_text;
use crate::process::ProcessType;
use crate::sync::lock;

const STOPPED: &str = "[Synapsys] stopped by the worker's shutdown\n";
const CUT_SHORT: &str = "cut short by the worker's shutdown";

impl Run {
    /// The second step of [`Worker::reserve`](crate::Worker::reserve): acknowledges the start.
    /// Call it before the work begins, and then [`wait_to_begin`](Self::wait_to_begin). `Closed`
    /// means that the start has been withdrawn meanwhile, and that the work must not begin.
    ///
    /// It waits for the disk: 1 s at most if `state-dir` names a folder, and otherwise 10 ms.
    pub fn confirm(&self) -> Result {
        self.refuse_if_inherited()?;
        if self.owner.confirm(self) {
            return Ok(());
        }
        let progress = lock(&self.progress);
        match progress.stage {
            Stage::Reserved => self.end_unbegun(progress),
            Stage::Running | Stage::BodyDone => return Err(Kind::State.into()),
            Stage::Ended => {}
        }
        Err(Kind::Closed.into())
    }

    /// Reports that a hosted run has ended well. For any other run, the body's return decides.
    pub fn complete(&self) -> Result {
        self.set_result(None)
    }

    /// Reports that a hosted run has failed; `reason` becomes its last output. For any other run,
    /// the first reason counts when the body returns. A start that is only reserved stays
    /// unacknowledged, so Core sends it again.
    pub fn fail(&self, reason: impl ToString) -> Result {
        self.set_result(Some(plain_reason(&reason.to_string())))
    }

    /// For an error of a kind that a stop causes, such as a socket that the stop hook closed.
    /// After a stop the run has ended well, with `reason` in its output. Otherwise it has failed.
    pub fn fail_unless_stopped(&self, reason: impl ToString) -> Result {
        if self.stopper().is_none() {
            return self.fail(reason);
        }
        self.refuse_if_inherited()?;
        self.capture.write_reason(&reason.to_string());
        self.complete()
    }

    fn set_result(&self, failure: Option<String>) -> Result {
        self.refuse_if_inherited()?;
        let mut progress = lock(&self.progress);
        match (progress.stage, self.is_hosted()) {
            (Stage::Reserved, _) => {
                self.end_unbegun(progress);
                self.owner.decline(self, failure.as_deref().unwrap_or("it was never confirmed"));
            }
            (Stage::Ended, _) | (Stage::BodyDone, true) => return Err(Kind::State.into()),
            (Stage::Running, true) => self.finish_body(progress, failure),
            (_, false) => progress.failure = progress.failure.take().or(failure),
        }
        Ok(())
    }

    /// The owner calls this as it acknowledges the start. Returns whether it was still reserved.
    pub(crate) fn begin(&self) -> bool {
        let mut progress = lock(&self.progress);
        let was_reserved = progress.stage == Stage::Reserved;
        if was_reserved {
            progress.stage = Stage::Running;
        }
        was_reserved
    }

    /// Starts the thread that confirms this reserved run, and then calls its body.
    pub(crate) fn launch_body(&self, body: Body) -> io::Result<()> {
        // A run that never begins gives its lease up, and the body must not outlive the last one.
        let lease = lock(&self.progress).lease.clone();
        self.spawn_for_host("synapsys-run", move |run| {
            if run.confirm().is_err() {
                drop(body);
                return;
            }
            drop(lease);
            run.wait_for_release(None);
            let failure = body(run);
            // If its process was removed, the closure must be gone before the run is seen to end.
            drop(body);
            run.body_returned(failure);
        })
    }

    pub(crate) fn body_returned(&self, failure: Option<String>) {
        // A body that forked returns in the child too.
        if !self.is_inherited() {
            let failure = failure.as_deref().map(plain_reason);
            self.finish_body(lock(&self.progress), failure);
        }
    }

    /// Fails a run whose task is gone, whether or not it had begun.
    pub(crate) fn abandon(&self, reason: &str) {
        if self.is_inherited() {
            return;
        }
        let stage = lock(&self.progress).stage;
        match stage {
            Stage::Reserved => _ = self.fail(reason),
            Stage::Running => self.body_returned(Some(reason.into())),
            Stage::BodyDone | Stage::Ended => {}
        }
    }

    /// Makes `should_stop` true, and returns whether the body was still running. It wakes nobody,
    /// so it can be done to thousands of runs under a lock. `deliver_stop` must follow.
    pub(crate) fn signal_stop(&self, by: Stopper) -> bool {
        let mut progress = lock(&self.progress);
        let is_running = progress.stage == Stage::Running;
        if is_running {
            progress.stopper = Some(by);
            self.set_stop();
        }
        is_running
    }

    /// The same as `should_stop`, for the library, whose looking tells the job nothing.
    pub(crate) fn is_stop_signalled(&self) -> bool {
        self.stop.is_set()
    }

    /// After `signal_stop`, whether `deliver_stop` would call an async waker, which is host code.
    pub(crate) fn has_waiting_tasks(&self) -> bool {
        self.stop.has_waiting_tasks()
    }

    /// Wakes the body, and launches the stop hook. Call it with no lock held.
    pub(crate) fn deliver_stop(&self) {
        self.stop.wake();
        self.launch_due_hook();
    }

    fn set_stop(&self) {
        if self.stop.set_without_waking() {
            self.stop_descriptor.raise();
        }
    }

    fn finish_body(&self, mut progress: MutexGuard<Progress>, failure: Option<String>) {
        progress.failure = progress.failure.take().or(failure);
        progress.stage = Stage::BodyDone;
        progress.was_stop_seen.get_or_insert(self.has_told_of_stop.load(Relaxed));
        if self.is_hosted() && progress.hooks.hosted != HostedHook::Running {
            self.capture.refuse_writes();
        }
        // Helpers that wait for a stop must not outlive the run.
        self.set_stop();
        self.launch_hook_or_defer(&mut progress);
        drop(progress);
        self.stop.wake();
        self.released.set();
        self.end_if_over(lock(&self.progress));
    }

    fn end_unbegun(&self, mut progress: MutexGuard<Progress>) {
        progress.stage = Stage::Ended;
        let (hook, lease) = (progress.hooks.take_unlaunched(), progress.lease.take());
        self.capture.refuse_writes();
        self.set_stop();
        drop(progress);
        self.stop.wake();
        drop((hook, lease));
    }

    /// Ends the run if its body and its hooks have all returned.
    pub(super) fn end_if_over(&self, mut progress: MutexGuard<Progress>) {
        if progress.stage != Stage::BodyDone || progress.hooks.are_running() {
            return;
        }
        progress.stage = Stage::Ended;
        let (hook, lease) = (progress.hooks.take_unlaunched(), progress.lease.take());
        let (stopper, mut failure) = (progress.stopper, progress.failure.take());
        let was_stop_seen = progress.was_stop_seen == Some(true);
        drop(progress);

        if failure.is_none() && hook.is_some() && stopper.is_some() {
            failure = Some("its stop hook could get no thread".into());
        }
        // A progressive job that never learned of the stop was not affected by it.
        let is_endless = self.origin.kind == ProcessType::Endless;
        let was_shut_down = stopper == Some(Stopper::Shutdown) && (is_endless || was_stop_seen);
        let note = was_shut_down.then_some(STOPPED);
        if was_shut_down && !is_endless && failure.is_none() {
            failure = Some(CUT_SHORT.into());
        }
        self.capture.close(note, failure.as_deref());
        // They go before the worker hears of the end, so that a `free` after `shutdown` holds the
        // last lease.
        drop((hook, lease));
        self.owner.end(self, failure.as_deref(), stopper);
    }
}

/// The message, the status and the record get this too, since an escape inside the token would
/// keep it from being masked there.
fn plain_reason(reason: &str) -> String {
    let plain = plain_text(reason);
    if plain.trim().is_empty() { "no reason was given".into() } else { plain }
}
