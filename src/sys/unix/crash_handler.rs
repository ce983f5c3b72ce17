//! Tells whether a thread is inside a handler for a fatal signal, where malloc's lock may be held.
//!
//! No call says so. But a handler runs with its own signal and its `sa_mask` blocked, on top of what
//! the thread had blocked before.

use std::mem::MaybeUninit;
use std::ptr;

const FATAL: [libc::c_int; 5] =
    [libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV];

/// Which of the fatal signals are blocked, one bit for each.
#[derive(Clone, Copy)]
pub struct BlockedSignals(u8);

impl BlockedSignals {
    /// As on a thread that blocks none.
    pub const NONE: Self = Self(0);

    /// As they are now.
    pub fn of_this_thread() -> Self {
        let mut mask = MaybeUninit::zeroed();
        // SAFETY: zeroes are a valid set, whatever the call writes.
        Self(bits_of(unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), mask.as_mut_ptr());
            mask.assume_init_ref()
        }))
    }

    /// Whether just what some handler would block has been blocked since `self` was taken.
    pub fn has_entered_crash_handler(self) -> bool {
        let added = Self::of_this_thread().0 & !self.0;
        FATAL.iter().enumerate().any(|(index, &signal)| {
            let own = 1 << index;
            added & own != 0 && added & !(mask_of_handler(signal) | own) == 0
        })
    }
}

/// A handler may have restored the default action already, so that is not looked at.
fn mask_of_handler(signal: libc::c_int) -> u8 {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: zeroes are a valid action, whatever the call writes, and nothing is changed.
    let action = unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init()
    };
    bits_of(&action.sa_mask)
}

fn bits_of(set: &libc::sigset_t) -> u8 {
    // SAFETY: the set is live, and each signal is valid.
    let is_member = |signal| unsafe { libc::sigismember(set, signal) } == 1;
    FATAL.iter().enumerate().map(|(index, &signal)| u8::from(is_member(signal)) << index).sum()
}
