//! An alternate signal stack, without which a host's crash handler cannot run after a stack overflow.

use std::mem::MaybeUninit;
use std::ptr;

/// It is below the size at which malloc makes a mapping, of which a program may have only so many.
/// Its pages stay untouched unless a handler with `SA_ONSTACK` runs.
const SIZE: usize = 120 * 1024;

/// Runs `work` with such a stack, unless the thread has one, as a sanitizer gives it.
pub fn with_signal_stack(work: impl FnOnce()) {
    if current().ss_flags & libc::SS_DISABLE == 0 {
        return work();
    }
    let mut stack = Installed(Box::new_uninit_slice(SIZE));
    let ours = libc::stack_t { ss_sp: stack.0.as_mut_ptr().cast(), ss_flags: 0, ss_size: SIZE };
    // SAFETY: the memory stays allocated until `Installed` has taken it out of use.
    unsafe { libc::sigaltstack(&ours, ptr::null_mut()) };
    work();
}

struct Installed(Box<[MaybeUninit<u8>]>);

impl Drop for Installed {
    fn drop(&mut self) {
        let stack = current();
        // The host may have put its own in place.
        if stack.ss_sp == self.0.as_mut_ptr().cast() {
            let disabled = libc::stack_t { ss_flags: libc::SS_DISABLE, ..stack };
            // SAFETY: the argument is a live value, and no handler is running on this thread.
            unsafe { libc::sigaltstack(&disabled, ptr::null_mut()) };
        }
    }
}

fn current() -> libc::stack_t {
    let mut stack = MaybeUninit::zeroed();
    // SAFETY: zeroes are a valid value, whatever the call writes.
    unsafe {
        libc::sigaltstack(ptr::null(), stack.as_mut_ptr());
        stack.assume_init()
    }
}
