//! Copies what a thread writes to `stdout` and `stderr` to its current run.
//!
//! **The problem.** Programs log with `printf`. Each line must reach the run of the thread that
//! wrote it, and the program's own output must stay as it was, byte for byte and flush for flush.
//!
//! **The choice.** The `FILE` objects are left alone. Instead, each loaded object's imports of the
//! functions that write to streams are pointed at wrappers, which call the real function and then
//! copy the text.
//!
//! **The reason.** A pipe on the descriptor does not know which thread wrote. A `fopencookie` stream
//! in place of `stdout` cannot keep the program's buffering: without a buffer it never sees `fflush`,
//! and with one it cannot tell whose bytes it holds. `freopen` and `wprintf` break on it too.
//!
//! **What follows.** The run gets the text as the call returns, even if the local write failed.
//! Text that passes no import is missed: a very short inlined `fwrite_unlocked`, the messages of
//! `getopt` and `error_at_line`, another `FILE` on the same descriptor, and a function that was
//! found with `dlsym`. Nothing is copied from a signal handler that interrupts a print or a call of
//! the library, and an `SA_NODEFER` handler must pause the capture. `&printf` may change, and with
//! `-fno-plt` a function that is already running may keep the old address.

/// cbindgen:ignore
#[cfg(can_redirect_imports)]
pub mod glibc;
/// cbindgen:ignore
#[cfg(not(can_redirect_imports))]
pub mod unsupported;

#[cfg(can_redirect_imports)]
pub use glibc as imports;
#[cfg(not(can_redirect_imports))]
pub use unsupported as imports;

use std::ffi::c_char;
use std::slice;

use synapsys::embed;

use crate::boundary::{catch_panic, to_result_code, to_stream};
use crate::current;
use crate::types::*;

/// From now on, what a thread with a current run writes to `stdout` or `stderr`, with `printf`,
/// `fputs`, `perror` and their kin, also reaches that run. What the program prints, and when, does
/// not change. It cannot be undone.
///
/// A library that is loaded later is covered once any thread next gets a current run, or when you
/// call this again.
///
/// Returns OK; ERR_UNSUPPORTED unless the program is linked dynamically with glibc, on x86-64 or
/// AArch64; or ERR_SYSTEM if some of its code could not be covered.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_capture_stdio() -> synapsys_result {
    match catch_panic(|| imports::redirect(wants_copy, copy_to_run)).and_then(|outcome| outcome) {
        Ok(()) => SYNAPSYS_OK,
        Err(error) => to_result_code(error.kind()),
    }
}

/// A signal handler may print while its thread holds one of the library's locks.
extern "C" fn wants_copy() -> bool {
    !embed::is_catching()
        && !current::is_capture_paused()
        && current::with_current_run(|_| ()).is_some()
        && !current::is_in_crash_handler()
}

/// # Safety
/// `bytes` is readable for `length` bytes, and is not NULL.
unsafe extern "C" fn copy_to_run(stream: synapsys_stream, bytes: *const c_char, length: usize) {
    // SAFETY: the caller vouches for the bytes.
    let bytes = unsafe { slice::from_raw_parts(bytes.cast(), length) };
    // A run that has ended takes no more, which is no concern of the code that prints.
    let _ = catch_panic(|| {
        current::with_current_run(|run| run.write_from_thread(to_stream(stream)?, bytes))
    });
}
