//! Tells when a worker will never call its host again, so that the host can free its callbacks' data.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::sync::lock;

pub type Hook = Box<dyn FnOnce() + Send>;

thread_local! {
    static CALLING_FOR: Cell<Option<WorkerId>> = const { Cell::new(None) };
}

/// Tells one worker from the others in a program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WorkerId(u64);

impl WorkerId {
    /// Marks this thread, for the rest of its life, as one that runs this worker's callbacks.
    pub fn claim_thread(self) {
        CALLING_FOR.set(Some(self));
    }

    pub fn is_in_callback(self) -> bool {
        CALLING_FOR.get() == Some(self)
    }
}

/// Held by the worker's handle and by whatever may still call the host. The last one to go runs
/// the release hook, so none is dropped under a lock or on the heartbeat thread, unless the
/// handle's is known to remain.
pub type Lease = Arc<ReleaseHook>;

/// Calls the host's hook when it is dropped.
pub struct ReleaseHook {
    id: WorkerId,
    hook: Mutex<Option<Hook>>,
}

impl Default for ReleaseHook {
    fn default() -> Self {
        static WORKERS: AtomicU64 = AtomicU64::new(0);
        Self { id: WorkerId(WORKERS.fetch_add(1, Relaxed)), hook: Mutex::default() }
    }
}

impl ReleaseHook {
    pub fn id(&self) -> WorkerId {
        self.id
    }

    pub fn replace_hook(&self, hook: Option<Hook>) -> Option<Hook> {
        std::mem::replace(&mut lock(&self.hook), hook)
    }
}

impl Drop for ReleaseHook {
    fn drop(&mut self) {
        let hook = lock(&self.hook).take();
        if let Some(hook) = hook {
            hook();
        }
    }
}
