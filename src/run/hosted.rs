//! The host's ownership of a run.

use std::ops::Deref;
use std::sync::Arc;

use super::handle::Run;

/// A run of a [hosted](crate::Job::hosted) job. End it with [`Run::complete`] or [`Run::fail`]. If
/// it is dropped without either, it has failed.
#[derive(Debug)]
#[must_use = "a run that is dropped unreported has failed"]
pub struct HostedRun(Option<Arc<Run>>);

impl HostedRun {
    /// Gives the run up without reporting it. [`HostedRun::from`] takes it back.
    pub fn into_shared(mut self) -> Arc<Run> {
        self.0.take().expect("it is there until this call")
    }
}

impl From<Arc<Run>> for HostedRun {
    fn from(run: Arc<Run>) -> Self {
        Self(Some(run))
    }
}

impl Deref for HostedRun {
    type Target = Run;

    fn deref(&self) -> &Run {
        self.0.as_ref().expect("it is there until `into_shared`")
    }
}

impl Drop for HostedRun {
    fn drop(&mut self) {
        match self.0.take() {
            // Its descriptors are the parent's.
            Some(run) if run.is_inherited() => std::mem::forget(run),
            Some(run) => _ = run.fail("the run was freed without being reported"),
            None => {}
        }
    }
}
