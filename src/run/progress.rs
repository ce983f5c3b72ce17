//! A run's way from a reserved start to its end.

use std::io;
use std::sync::MutexGuard;

use super::hook::Hooks;
use super::{Body, Run, Stopper};
use crate::error::{Kind, Result};
use crate::sync::lease::Lease;
use crate::sync::lock;
use crate::wire::request::Stream;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Its start is not acknowledged yet.
    Reserved,
    Running,
    /// Its body is done, and a stop hook may not be.
    Reported,
    Ended,
}

pub struct Progress {
    pub stage: Stage,
    pub stopper: Option<Stopper>,
    pub hooks: Hooks,
    failure: Option<String>,
    /// Held until the run ends.
    lease: Option<Lease>,
}

impl Progress {
    pub fn new(lease: Lease) -> Self {
        let (stage, hooks) = (Stage::Reserved, Hooks::default());
        Self { stage, stopper: None, hooks, failure: None, lease: Some(lease) }
    }
}

impl Run {
    /// The second step of [`Worker::reserve`](crate::Worker::reserve): acknowledges the start.
    /// Call it where the work will be done, before that begins. `Closed` means that the start has
    /// been withdrawn meanwhile, and that the work must not begin.
    ///
    /// With `state-dir` it waits for the disk, for 1 s at most, as does the report of a run's end.
    pub fn confirm(&self) -> Result {
        self.check_own()?;
        if self.owner.confirm(self) {
            return Ok(());
        }
        let progress = lock(&self.progress);
        match progress.stage {
            Stage::Reserved => self.lapse(progress),
            Stage::Running | Stage::Reported => return Err(Kind::State.into()),
            Stage::Ended => {}
        }
        Err(Kind::Closed.into())
    }

    /// Reports that a hosted run has ended well. For any other run, the body's return decides.
    pub fn complete(&self) -> Result {
        self.report(None)
    }

    /// Reports that a hosted run has failed; `reason` becomes its last output. For any other run,
    /// the first reason counts when the body returns. A start that is only reserved stays
    /// unacknowledged, so Core sends it again.
    pub fn fail(&self, reason: impl ToString) -> Result {
        let reason = Some(reason.to_string()).filter(|reason| !reason.trim().is_empty());
        self.report(Some(reason.unwrap_or_else(|| "no reason was given".into())))
    }

    /// For an error of a kind that a stop causes, such as a socket that the stop hook closed.
    /// After a stop the run has ended well, with `reason` in its output. Otherwise it has failed.
    pub fn fail_unless_stopped(&self, reason: impl ToString) -> Result {
        if self.stopper().is_none() {
            return self.fail(reason);
        }
        let _ = self.write(Stream::Stderr, format!("{}\n", reason.to_string()).as_bytes());
        self.complete()
    }

    fn report(&self, failure: Option<String>) -> Result {
        self.check_own()?;
        let mut progress = lock(&self.progress);
        match (progress.stage, self.is_hosted()) {
            (Stage::Reserved, _) => {
                self.lapse(progress);
                self.owner.decline(self, failure.as_deref().unwrap_or("it was never confirmed"));
            }
            (Stage::Ended, _) | (Stage::Reported, true) => return Err(Kind::State.into()),
            (Stage::Running, true) => self.finish_body(progress, failure),
            (_, false) => progress.failure = progress.failure.take().or(failure),
        }
        Ok(())
    }

    /// Returns whether it was still reserved.
    pub(crate) fn begin(&self) -> bool {
        let mut progress = lock(&self.progress);
        let was_reserved = progress.stage == Stage::Reserved;
        if was_reserved {
            progress.stage = Stage::Running;
        }
        was_reserved
    }

    /// If the run is still reserved, its thread confirms it.
    pub(crate) fn launch_body(&self, body: Body) -> io::Result<()> {
        let is_reserved = lock(&self.progress).stage == Stage::Reserved;
        self.on_host_thread("synapsys-run", move |run| {
            if is_reserved && run.confirm().is_err() {
                return;
            }
            let failure = body(run);
            drop(body);
            run.body_returned(failure);
        })
    }

    pub(crate) fn body_returned(&self, failure: Option<String>) {
        // A body that forked returns in the child too.
        if !self.is_inherited() {
            self.finish_body(lock(&self.progress), failure);
        }
    }

    /// Its task is gone, whether or not it had begun.
    pub(crate) fn abandon(&self, reason: &str) {
        let stage = self.check_own().map(|()| lock(&self.progress).stage);
        match stage {
            Ok(Stage::Reserved) => _ = self.fail(reason),
            Ok(Stage::Running) => self.body_returned(Some(reason.into())),
            _ => {}
        }
    }

    /// Cheap enough to do to thousands of runs under a lock. `deliver_stop` must follow.
    pub(crate) fn signal_stop(&self, by: Stopper) {
        let mut progress = lock(&self.progress);
        if progress.stage == Stage::Running {
            progress.stopper = Some(by);
            self.owner.was_signalled(self, by);
            self.stop.set_quietly();
            self.stop_flag.raise();
        }
    }

    /// Wakes the body, and launches the hook.
    pub(crate) fn deliver_stop(&self) {
        self.stop.wake();
        self.launch_due_hook();
    }

    fn raise_signal(&self) {
        if self.stop.set_quietly() {
            self.stop_flag.raise();
            self.stop.wake();
        }
    }

    fn finish_body(&self, mut progress: MutexGuard<Progress>, failure: Option<String>) {
        progress.failure = progress.failure.take().or(failure);
        progress.stage = Stage::Reported;
        if self.is_hosted() && !progress.hooks.is_hosts_open() {
            self.capture.refuse_writes();
        }
        self.raise_signal();
        self.launch_or_defer(&mut progress);
        self.end_if_over(progress);
    }

    /// It ends without ever having begun.
    fn lapse(&self, mut progress: MutexGuard<Progress>) {
        progress.stage = Stage::Ended;
        let leftovers = (progress.hooks.take_unlaunched(), progress.lease.take());
        self.capture.refuse_writes();
        self.raise_signal();
        drop(progress);
        drop(leftovers);
    }

    pub(super) fn end_if_over(&self, mut progress: MutexGuard<Progress>) {
        if progress.stage != Stage::Reported || progress.hooks.are_running() {
            return;
        }
        progress.stage = Stage::Ended;
        let (hook, stopper) = (progress.hooks.take_unlaunched(), progress.stopper);
        let has_missed_hook = hook.is_some() && stopper.is_some();
        let failure = progress.failure.take();
        let failure =
            failure.or(has_missed_hook.then(|| "its stop hook could get no thread".into()));
        let lease = progress.lease.take();
        drop(progress);

        self.capture.close(stopper == Some(Stopper::Shutdown), failure.as_deref());
        // Before the worker hears of the end, so that a `free` after `shutdown` holds the last lease.
        drop((hook, lease));
        self.owner.ended(self, failure.as_deref(), stopper);
    }
}
