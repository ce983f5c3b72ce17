//! Noticing a `fork`, and keeping one from happening at a bad moment.

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// How many forks lie between this process and the one that first made a worker.
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Changes whenever this process forks.
pub(super) fn count() -> u32 {
    FORKS.load(SeqCst)
}

/// Locked only under the gate, so a child finds it free.
fn not_for_children() -> MutexGuard<'static, Vec<RawFd>> {
    static DESCRIPTORS: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());
    DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct RawMutex(UnsafeCell<libc::pthread_mutex_t>);

// SAFETY: a pthread mutex is made to be shared, and nothing else is inside.
unsafe impl Sync for RawMutex {}

static GATE: RawMutex = RawMutex(UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER));

thread_local! {
    /// The gate is re-entrant, because threads that race in `watch` each install the handlers.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

extern "C" fn enter() {
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        // SAFETY: the mutex is static and initialised, and this thread does not hold it.
        unsafe { libc::pthread_mutex_lock(GATE.0.get()) };
    }
}

extern "C" fn leave() {
    if DEPTH.replace(DEPTH.get() - 1) == 1 {
        // SAFETY: this thread, or the one that it is the forked copy of, locked it in `enter`.
        unsafe { libc::pthread_mutex_unlock(GATE.0.get()) };
    }
}

extern "C" fn leave_in_parent() {
    FORKS.fetch_add(1, SeqCst);
    leave();
}

extern "C" fn leave_in_child() {
    for descriptor in not_for_children().drain(..) {
        // SAFETY: its owner sees the new generation, and so neither uses nor closes it again.
        unsafe { rustix::io::close(descriptor) };
    }
    GENERATION.fetch_add(1, Relaxed);
    leave();
}

/// Installs the fork handlers. Not a `Once`, which a child could inherit half-run.
pub fn watch() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(SeqCst) {
        // SAFETY: the handlers are async-signal-safe in the child, and the library stays loaded.
        let installed = unsafe {
            libc::pthread_atfork(Some(enter), Some(leave_in_parent), Some(leave_in_child))
        };
        WATCHING.store(installed == 0, SeqCst);
    }
}

/// While one is held, `fork` waits, so no child inherits a lock taken under it. Hold it briefly.
pub struct Gate(PhantomData<*const ()>);

impl Gate {
    pub fn hold() -> Self {
        enter();
        Self(PhantomData)
    }

    pub(super) fn close_in_children(&self, descriptor: RawFd) {
        not_for_children().push(descriptor);
    }

    pub(super) fn leave_to_children(&self, descriptor: RawFd) {
        not_for_children().retain(|&other| other != descriptor);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        leave();
    }
}
