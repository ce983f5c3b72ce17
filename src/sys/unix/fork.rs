//! Noticing a `fork`, and keeping one from happening at a bad moment.

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use once_cell::race::OnceBool;

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Returns how many forks lie between this process and the one that first made a worker.
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Returns how many times this process has forked.
pub(super) fn count() -> u32 {
    FORKS.load(SeqCst)
}

/// The descriptors that a child closes. The list is locked only under the gate, so a child finds
/// it unlocked.
fn descriptors_to_close() -> MutexGuard<'static, Vec<RawFd>> {
    static DESCRIPTORS: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());
    DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// std's `Mutex` cannot be locked in one fork handler and unlocked in another.
struct RawMutex(UnsafeCell<libc::pthread_mutex_t>);

// SAFETY: a pthread mutex is made to be shared, and nothing else is inside.
unsafe impl Sync for RawMutex {}

static GATE: RawMutex = RawMutex(UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER));

thread_local! {
    /// The gate is re-entrant, because threads that race in `watch` each install the handlers.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

extern "C" fn lock_gate() {
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        // SAFETY: the mutex is static and initialised, and this thread does not hold it.
        unsafe { libc::pthread_mutex_lock(GATE.0.get()) };
    }
}

extern "C" fn unlock_gate() {
    if DEPTH.replace(DEPTH.get() - 1) == 1 {
        // SAFETY: this thread, or the one that it is the forked copy of, locked it in `lock_gate`.
        unsafe { libc::pthread_mutex_unlock(GATE.0.get()) };
    }
}

extern "C" fn after_fork_in_parent() {
    FORKS.fetch_add(1, SeqCst);
    unlock_gate();
}

extern "C" fn after_fork_in_child() {
    for descriptor in descriptors_to_close().drain(..) {
        // SAFETY: its owner sees the new generation, and so neither uses nor closes it again.
        unsafe { rustix::io::close(descriptor) };
    }
    GENERATION.fetch_add(1, Relaxed);
    unlock_gate();
}

/// Installs the fork handlers, unless that has been done. If it fails, the next call tries again.
pub fn watch() {
    // This cell never blocks. A child could inherit a `Once` half-run, and wait on it for ever.
    static IS_INSTALLED: OnceBool = OnceBool::new();
    let _ = IS_INSTALLED.get_or_try_init(|| {
        // SAFETY: the handlers are async-signal-safe in the child, and the library stays loaded.
        let error = unsafe {
            libc::pthread_atfork(
                Some(lock_gate),
                Some(after_fork_in_parent),
                Some(after_fork_in_child),
            )
        };
        if error == 0 { Ok(true) } else { Err(error) }
    });
}

/// While one is held, `fork` waits, so no child inherits a lock taken under it. Hold it briefly.
pub struct Gate(PhantomData<*const ()>);

impl Gate {
    pub fn hold() -> Self {
        lock_gate();
        Self(PhantomData)
    }

    pub(super) fn close_in_children(&self, descriptor: RawFd) {
        descriptors_to_close().push(descriptor);
    }

    pub(super) fn stop_closing_in_children(&self, descriptor: RawFd) {
        descriptors_to_close().retain(|&other| other != descriptor);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        unlock_gate();
    }
}
