//! Facts about, and courtesies to, the program that the library lives in.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

#[cfg(any(target_os = "android", target_os = "netbsd", target_os = "openbsd"))]
use libc::__errno as errno_location;
#[cfg(target_os = "linux")]
use libc::__errno_location as errno_location;
#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
use libc::__error as errno_location;

pub fn machine_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the length leaves the last byte of the array as a terminator.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

pub fn keeping_errno(work: impl FnOnce()) {
    // SAFETY: the location is this thread's errno, valid for as long as the thread.
    let saved = unsafe { *errno_location() };
    work();
    // SAFETY: as above.
    unsafe { *errno_location() = saved };
}

/// Keeps `dlclose` from unmapping code that our threads run. Done here and not by a linker flag,
/// so that it also covers a plugin which links the static library.
pub fn stay_loaded() {
    static PINNED: AtomicBool = AtomicBool::new(false);
    if !PINNED.swap(true, SeqCst) {
        let mut object = MaybeUninit::uninit();
        // SAFETY: dladdr has filled `object` when it returns non-zero, with a name that lives as
        // long as this code. RTLD_NOLOAD runs no constructor.
        unsafe {
            if libc::dladdr(stay_loaded as *const _, object.as_mut_ptr()) == 0 {
                return;
            }
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            if libc::dlopen(object.assume_init().dli_fname, flags).is_null() {
                // We are in the executable, which stays. The host must not find our error.
                libc::dlerror();
            }
        }
    }
}
