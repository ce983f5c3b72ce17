//! Unix has descriptors where Windows has HANDLEs. The exports for both exist on every platform, so
//! that there is one header, and those for the other platform return ERR_UNSUPPORTED.

use std::ffi::c_void;
use std::io::PipeWriter;

use synapsys::{ErrorKind, Pollable, Result};

pub type WindowsHandle = *mut c_void;

/// Calls `open` on Unix. On Windows nothing is opened.
#[cfg(unix)]
pub fn unix_descriptor(open: impl FnOnce() -> Result<Pollable>) -> Result<i32> {
    open()
}

#[cfg(windows)]
pub fn unix_descriptor(_open: impl FnOnce() -> Result<Pollable>) -> Result<i32> {
    Err(ErrorKind::Unsupported.into())
}

/// Calls `open` on Windows. On Unix nothing is opened.
#[cfg(windows)]
pub fn windows_handle(open: impl FnOnce() -> Result<Pollable>) -> Result<WindowsHandle> {
    open()
}

#[cfg(unix)]
pub fn windows_handle(_open: impl FnOnce() -> Result<Pollable>) -> Result<WindowsHandle> {
    Err(ErrorKind::Unsupported.into())
}

/// From here on it is the host that closes the pipe.
#[cfg(unix)]
pub fn into_raw_pipe(pipe: PipeWriter) -> Pollable {
    std::os::fd::IntoRawFd::into_raw_fd(pipe)
}

#[cfg(windows)]
pub fn into_raw_pipe(pipe: PipeWriter) -> Pollable {
    std::os::windows::io::IntoRawHandle::into_raw_handle(pipe)
}
