//! What changes in a run, all of which is under one lock.

use std::sync::{Arc, Mutex};

use super::outcome::Stopper;
use crate::sync::lease::{Hook, Lease};
use crate::sync::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Its start is not acknowledged yet.
    Reserved,
    Running,
    /// Its body has returned, or its host has reported it. A stop hook may still be running.
    BodyDone,
    Ended,
}

pub struct Progress {
    pub stage: Stage,
    pub stopper: Option<Stopper>,
    pub hooks: StopHooks,
    /// Whether the job learned of its stop. It is decided by the host, or when the body is done.
    pub was_stop_seen: Option<bool>,
    /// The first reason that was given for a failure.
    pub failure: Option<String>,
    /// It is held until the run ends, since the run may call the host until then.
    pub lease: Option<Lease>,
}

impl Progress {
    pub fn new(lease: Lease) -> Self {
        let (stage, hooks) = (Stage::Reserved, StopHooks::default());
        Self { stage, stopper: None, hooks, was_stop_seen: None, failure: None, lease: Some(lease) }
    }
}

/// How far a stop hook has got that the host runs itself.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum HostedHook {
    #[default]
    Unused,
    Running,
    Done,
}

#[derive(Default)]
pub struct StopHooks {
    /// The hook that has no thread yet. A thread that fails to start drops what it was given, so
    /// it gets only a share of this.
    pub unlaunched: Option<Arc<Mutex<Option<Hook>>>>,
    /// How many of the library's threads are calling a hook of this run.
    pub threads: usize,
    pub has_lacked_a_thread: bool,
    pub hosted: HostedHook,
}

impl StopHooks {
    pub fn are_running(&self) -> bool {
        self.threads > 0 || self.hosted == HostedHook::Running
    }

    /// The hook is the host's, so it must be dropped outside the lock.
    pub fn take_unlaunched(&mut self) -> Option<Hook> {
        let shared = self.unlaunched.take()?;
        lock(&shared).take()
    }
}
