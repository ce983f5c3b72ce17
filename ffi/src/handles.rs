//! The exports that give a Windows HANDLE where Unix has a descriptor.

use std::ffi::c_void;

use crate::boundary::*;
use crate::platform::{Native, give_away, handle_out};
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
        handle_out(handle, |handle| {
            with_worker(worker, |worker| {
                Native::from_native(|| worker.event_pollable()).map(|it| *handle = it)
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
        handle_out(handle, |handle| {
            with_run(run, |run| Native::from_native(|| run.stop_pollable()).map(|it| *handle = it))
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
        handle_out(handle, |handle| {
            with_run(run, |run| {
                let open = || run.open_output(to_stream(stream)?).map(give_away);
                Native::from_native(open).map(|it| *handle = it)
            })
        })
    }
}
