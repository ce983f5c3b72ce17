//! Noticing a `fork`, and keeping one from happening at a bad moment.

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed, Ordering::SeqCst};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// How many forks lie between this process and the one that first made a worker.
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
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

extern "C" fn leave_in_child() {
    GENERATION.fetch_add(1, Relaxed);
    leave();
}

/// Installs the fork handlers. Not a `Once`, which a child could inherit half-run.
pub fn watch() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(SeqCst) {
        // SAFETY: the handlers are async-signal-safe in the child, and the library stays loaded.
        let installed =
            unsafe { libc::pthread_atfork(Some(enter), Some(leave), Some(leave_in_child)) };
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
}

impl Drop for Gate {
    fn drop(&mut self) {
        leave();
    }
}
