//! Descriptors and HANDLEs. Every export exists everywhere, and refuses the other platform's kind.

use std::ffi::c_void;
use std::io::PipeWriter;

use synapsys::{ErrorKind as Kind, Pollable, Result};

use crate::types::*;

pub type Handle = *mut c_void;

/// What this platform has: `Pollable` is one of the two.
pub trait Native: Sized {
    /// Calls `open` only if the caller asked for what this platform has.
    fn from_native(_open: impl FnOnce() -> Result<Pollable>) -> Result<Self> {
        Err(Kind::Unsupported.into())
    }
}

impl Native for Pollable {
    fn from_native(open: impl FnOnce() -> Result<Pollable>) -> Result<Self> {
        open()
    }
}

#[cfg(unix)]
impl Native for Handle {}
#[cfg(windows)]
impl Native for i32 {}

#[cfg(unix)]
pub fn give_away(pipe: PipeWriter) -> Pollable {
    std::os::fd::IntoRawFd::into_raw_fd(pipe)
}

#[cfg(windows)]
pub fn give_away(pipe: PipeWriter) -> Pollable {
    std::os::windows::io::IntoRawHandle::into_raw_handle(pipe)
}

/// Leaves in `*to` what `call` puts in its argument, or else NULL.
///
/// # Safety
/// `to` is NULL or writable.
pub unsafe fn handle_out(
    to: *mut Handle,
    call: impl FnOnce(&mut Handle) -> synapsys_result,
) -> synapsys_result {
    if to.is_null() {
        return SYNAPSYS_ERR_ARGUMENT;
    }
    let mut handle = std::ptr::null_mut();
    let result = call(&mut handle);
    // SAFETY: the caller vouches for a pointer that is not NULL.
    unsafe { to.write(handle) };
    result
}
