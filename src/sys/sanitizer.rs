//! Tells a host's ThreadSanitizer what it cannot see, since the library is not built with it.
//!
//! It sees the library's calls of `malloc` and `memcpy`, but none of its locks and atomics. So the
//! library's own work is hidden from it, and each hand-over between the host's threads is announced.
//! Until `detect` has found the sanitizer, all of this does nothing.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::time::Duration;

use once_cell::race::OnceBox;

struct Interface {
    acquire: extern "C" fn(*const c_void),
    release: extern "C" fn(*const c_void),
    /// These two take a file and a line, which they do not use.
    begin_ignoring: extern "C" fn(*const c_char, c_int),
    end_ignoring: extern "C" fn(*const c_char, c_int),
}

/// This cell never blocks, so a forked child cannot inherit it half-filled.
static INTERFACE: OnceBox<Option<Interface>> = OnceBox::new();

thread_local! {
    static IS_IGNORED: Cell<bool> = const { Cell::new(false) };
}

/// Looks for the sanitizer, once. Only the C ABI calls it: a Rust host instruments this crate too.
pub fn detect() {
    INTERFACE.get_or_init(|| Box::new(look_up()));
}

/// What this thread has done so far comes before any later `acquire`. It is async-signal-safe.
pub fn release() {
    if let Some(interface) = interface() {
        (interface.release)(ptr::from_ref(interface).cast());
    }
}

/// What this thread does next comes after every earlier `release`. It is async-signal-safe.
pub fn acquire() {
    if let Some(interface) = interface() {
        (interface.acquire)(ptr::from_ref(interface).cast());
    }
}

/// Does work of the library's own, which the sanitizer does not check.
pub fn in_library<T>(work: impl FnOnce() -> T) -> T {
    let _ignoring = Ignoring::set(true);
    work()
}

/// Calls a callback of the host's, which the sanitizer checks, with a hand-over each way.
pub fn in_host<T>(call: impl FnOnce() -> T) -> T {
    let _ignoring = Ignoring::set(false);
    acquire();
    let result = call();
    release();
    result
}

/// The longest that a thread of the host's may sleep at a time, if there is a limit.
///
/// The sanitizer holds a signal back until the thread next calls the C library, which a sleep on a
/// futex never does. Reading the clock for the next sleep is such a call.
pub fn longest_sleep() -> Option<Duration> {
    interface().map(|_| Duration::from_millis(50))
}

fn interface() -> Option<&'static Interface> {
    INTERFACE.get()?.as_ref()
}

/// Puts back what was before when it is dropped, since no thread may end while it is ignored.
struct Ignoring {
    before: bool,
}

impl Ignoring {
    fn set(is_ignored: bool) -> Self {
        Self { before: replace_ignored(is_ignored) }
    }
}

impl Drop for Ignoring {
    fn drop(&mut self) {
        replace_ignored(self.before);
    }
}

fn replace_ignored(is_ignored: bool) -> bool {
    let Some(interface) = interface() else { return false };
    let before = IS_IGNORED.replace(is_ignored);
    match (before, is_ignored) {
        (false, true) => (interface.begin_ignoring)(c"".as_ptr(), 0),
        (true, false) => (interface.end_ignoring)(c"".as_ptr(), 0),
        _ => {}
    }
    before
}

#[cfg(unix)]
fn look_up() -> Option<Interface> {
    /// # Safety
    /// `F` is the type of a pointer to the function of that name.
    unsafe fn find<F>(name: &std::ffi::CStr) -> Option<F> {
        // SAFETY: the name is a C string, and the caller vouches for `F`.
        unsafe {
            let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            if address.is_null() {
                // The host must not find our error.
                libc::dlerror();
                return None;
            }
            Some(std::mem::transmute_copy(&address))
        }
    }

    // SAFETY: these are the sanitizer's own signatures, and it never reads through the pointer.
    unsafe {
        // Go's race detector has an `acquire` and a `release` with other signatures, but lacks this.
        find::<*const c_void>(c"__tsan_mutex_create")?;
        Some(Interface {
            // Despite their names, these cover writes too.
            begin_ignoring: find(c"AnnotateIgnoreReadsBegin")?,
            end_ignoring: find(c"AnnotateIgnoreReadsEnd")?,
            acquire: find(c"__tsan_acquire")?,
            release: find(c"__tsan_release")?,
        })
    }
}

#[cfg(windows)]
fn look_up() -> Option<Interface> {
    None
}
