//! Threads with a chosen signal mask, and the stack that `pthread_create` would give them.

use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};
use std::{io, ptr};

use super::signal_stack::with_signal_stack;
use crate::sys::sanitizer;

/// The faulting thread must take these itself, or the host's crash handler never runs.
const FAULTS: [libc::c_int; 6] =
    [libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV, libc::SIGSYS, libc::SIGTRAP];

/// What a thread for the host's code inherits from the one that started the worker.
#[derive(Clone, Copy)]
pub struct ThreadContext(SignalMask);

impl ThreadContext {
    pub fn of_this_thread() -> Self {
        Self(SignalMask::current())
    }

    /// Starts a detached thread with the signal mask that was saved, and an alternate signal stack.
    pub fn spawn(self, name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let masked = move || {
            self.0.install();
            with_signal_stack(work);
        };
        spawn(name, masked).map(drop)
    }
}

#[derive(Clone, Copy)]
struct SignalMask(libc::sigset_t);

impl SignalMask {
    fn all_but_faults() -> Self {
        let mut set = MaybeUninit::uninit();
        // SAFETY: sigfillset initialises the set.
        unsafe {
            libc::sigfillset(set.as_mut_ptr());
            for fault in FAULTS {
                libc::sigdelset(set.as_mut_ptr(), fault);
            }
            Self(set.assume_init())
        }
    }

    fn current() -> Self {
        Self::exchange(ptr::null())
    }

    /// Makes this the calling thread's mask, and returns the mask that it replaced.
    fn install(&self) -> Self {
        Self::exchange(&self.0)
    }

    fn exchange(new: *const libc::sigset_t) -> Self {
        let mut old = MaybeUninit::zeroed();
        // SAFETY: `new` is null or a live set, and zeroes are a valid set whatever is written.
        unsafe {
            libc::pthread_sigmask(libc::SIG_SETMASK, new, old.as_mut_ptr());
            Self(old.assume_init())
        }
    }
}

/// Swallows a SIGPIPE that `write` raises on this thread, which is the host's.
pub fn without_sigpipe<T>(write: impl FnOnce() -> T) -> T {
    let is_pending = || {
        let mut pending = MaybeUninit::zeroed();
        // SAFETY: zeroes are a valid set, whatever sigpending writes.
        unsafe {
            libc::sigpending(pending.as_mut_ptr());
            libc::sigismember(pending.as_ptr(), libc::SIGPIPE) == 1
        }
    };
    let (mut sigpipe, callers_mask) = (MaybeUninit::zeroed(), SignalMask::current());
    // SAFETY: sigemptyset initialises the set before its other uses.
    unsafe {
        libc::sigemptyset(sigpipe.as_mut_ptr());
        libc::sigaddset(sigpipe.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, sigpipe.as_ptr(), ptr::null_mut());
    }
    let was_pending = is_pending();
    let outcome = write();
    if !was_pending && is_pending() {
        // SAFETY: the set is initialised, and its signal is pending, so this returns at once.
        unsafe { libc::sigwait(sigpipe.as_ptr(), &mut 0) };
    }
    callers_mask.install();
    outcome
}

/// Starts a thread of the library's own. It begins with signals blocked, so it never takes one, and
/// a write to a broken pipe or socket fails there without SIGPIPE. For macOS, see `darwin_stderr`.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let builder = Builder::new().name(name.into()).stack_size(default_stack_size());
    let callers_mask = SignalMask::all_but_faults().install();
    let spawned = builder.spawn(|| sanitizer::in_library(work));
    callers_mask.install();
    spawned
}

/// Rust's own default is smaller than glibc's, and musl's is too small for a TLS handshake.
fn default_stack_size() -> usize {
    const MIN_SIZE: usize = 512 * 1024;
    let (mut attributes, mut size) = (MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are used only after, and if, they have been initialised.
    unsafe {
        if libc::pthread_attr_init(attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    size.max(MIN_SIZE)
}
