//! The exports that give a Windows HANDLE where Unix has a descriptor.

use std::ffi::c_void;

use crate::boundary::*;
use crate::platform::{WindowsHandle, into_raw_pipe, windows_handle};
use crate::types::*;

/// `synapsys_worker_event_fd` for Windows: sets `*handle` to a manual-reset event that is signalled
/// while an event waits. Wait for it, and never set, reset or close it.
///
/// Returns OK, ERR_SYSTEM, or ERR_UNSUPPORTED on Unix. Unless it returns OK, `*handle` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_event_handle(
    worker: *mut synapsys_worker,
    handle: *mut *mut c_void,
) -> synapsys_result {
    // SAFETY: the header's rules cover both pointers.
    unsafe {
        with_handle_output(handle, |handle| {
            with_worker(worker, |worker| {
                *handle = windows_handle(|| worker.event_pollable())?;
                Ok(())
            })
        })
    }
}

/// `synapsys_run_stop_fd` for Windows, in the manner of `synapsys_worker_event_handle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_stop_handle(
    run: *mut synapsys_run,
    handle: *mut *mut c_void,
) -> synapsys_result {
    // SAFETY: the header's rules cover both pointers.
    unsafe {
        with_handle_output(handle, |handle| {
            with_run(run, |run| {
                *handle = windows_handle(|| run.stop_pollable())?;
                Ok(())
            })
        })
    }
}

/// `synapsys_run_open_output` for Windows: sets `*handle` to the writing end of the pipe, which the
/// caller closes with `CloseHandle`. For a child's stdout, first make it inheritable.
///
/// Returns OK, ERR_SYSTEM, ERR_STATE once the run has been reported, or ERR_UNSUPPORTED on Unix.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_open_output_handle(
    run: *mut synapsys_run,
    stream: synapsys_stream,
    handle: *mut *mut c_void,
) -> synapsys_result {
    // SAFETY: the header's rules cover both pointers.
    unsafe {
        with_handle_output(handle, |handle| {
            with_run(run, |run| {
                let open = || run.open_output(to_stream(stream)?).map(into_raw_pipe);
                *handle = windows_handle(open)?;
                Ok(())
            })
        })
    }
}

/// Writes to `output` the HANDLE that `call` has set, or NULL if it has set none.
///
/// # Safety
/// `output` is NULL or writable.
unsafe fn with_handle_output(
    output: *mut WindowsHandle,
    call: impl FnOnce(&mut WindowsHandle) -> synapsys_result,
) -> synapsys_result {
    if output.is_null() {
        return SYNAPSYS_ERR_ARGUMENT;
    }
    let mut handle = std::ptr::null_mut();
    let result = call(&mut handle);
    // SAFETY: the caller vouches for a pointer that is not NULL.
    unsafe { output.write(handle) };
    result
}
