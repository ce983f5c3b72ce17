//! Threads with a chosen signal mask, and the stack that `pthread_create` would give them.

use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};
use std::{io, ptr};

/// The faulting thread must take these itself, or the host's crash handler never runs.
const FAULTS: [libc::c_int; 6] =
    [libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV, libc::SIGSYS, libc::SIGTRAP];

#[derive(Clone, Copy)]
pub struct SignalMask(libc::sigset_t);

impl SignalMask {
    pub fn of_this_thread() -> Self {
        Self::exchange(ptr::null())
    }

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

    /// Returns the mask that it replaced.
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

/// Swallows a SIGPIPE that `write` raises on this thread.
pub fn without_sigpipe(write: impl FnOnce()) {
    let is_pending = || {
        let mut pending = MaybeUninit::zeroed();
        // SAFETY: zeroes are a valid set, whatever sigpending writes.
        unsafe {
            libc::sigpending(pending.as_mut_ptr());
            libc::sigismember(pending.as_ptr(), libc::SIGPIPE) == 1
        }
    };
    let callers = SignalMask::all_but_faults().install();
    let was_pending = is_pending();
    write();
    if !was_pending && is_pending() {
        let mut only = MaybeUninit::zeroed();
        // SAFETY: the set is initialised before use, and the signal is pending, so this returns.
        unsafe {
            libc::sigemptyset(only.as_mut_ptr());
            libc::sigaddset(only.as_mut_ptr(), libc::SIGPIPE);
            libc::sigwait(only.as_ptr(), &mut 0);
        }
    }
    callers.install();
}

/// A thread of the library's own. It is born with signals blocked, so it never takes one, and a
/// write to a broken pipe or socket fails there without SIGPIPE.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let builder = Builder::new().name(name.into()).stack_size(default_stack_size());
    let callers = SignalMask::all_but_faults().install();
    let spawned = builder.spawn(work);
    callers.install();
    spawned
}

/// A detached thread for the host's code.
pub fn spawn_with_mask(
    name: &str,
    mask: SignalMask,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let masked = move || {
        mask.install();
        work();
    };
    spawn(name, masked).map(drop)
}

/// Rust's own default is smaller than glibc's, and musl's is too small for a TLS handshake.
fn default_stack_size() -> usize {
    const AT_LEAST: usize = 512 * 1024;
    let (mut attributes, mut size) = (MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are used only after, and if, they have been initialised.
    unsafe {
        if libc::pthread_attr_init(attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    size.max(AT_LEAST)
}
