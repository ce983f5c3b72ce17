//! The exports that take a `synapsys_run`.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::os::fd::IntoRawFd;
use std::sync::Arc;
use std::{ptr, slice, thread};

use super::boundary::*;
use super::types::*;
use crate::error::Kind;
use crate::panics;
use crate::run::{Body, Run};

thread_local! {
    static CURRENT: Cell<*mut synapsys_run> = const { Cell::new(ptr::null_mut()) };
}

/// # Safety
/// `function` may be called on any thread, until the worker is released.
pub(super) unsafe fn to_body(function: synapsys_body_fn) -> Option<Body> {
    let function = function?;
    Some(Arc::new(move |run: &Run| {
        let handle = ptr::from_ref(run).cast_mut().cast();
        CURRENT.set(handle);
        // SAFETY: the caller vouches for the function, and `run` outlives the call.
        let status = unsafe { function(handle, run.origin.user_data as *mut c_void) };
        CURRENT.set(ptr::null_mut());
        status
    }))
}

/// Returns the run whose body this thread is in, borrowed; on any other thread, NULL.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_run_current() -> *mut synapsys_run {
    CURRENT.get()
}

/// Returns the name of the run's process, which lasts as long as the run. For NULL it is "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_name(run: *const synapsys_run) -> *const c_char {
    // SAFETY: the header's rules cover the handle.
    unsafe { run_ref(run) }.map_or(c"", Run::c_name).as_ptr()
}

/// Returns Core's id for the run: 0 if Core sent none, or for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_id(run: *const synapsys_run) -> i64 {
    // SAFETY: the header's rules cover the handle.
    unsafe { run_ref(run) }.map_or(0, |run| run.origin.id)
}

/// Returns the `user_data` that the run's process was registered with, or NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_user_data(run: *const synapsys_run) -> *mut c_void {
    // SAFETY: the header's rules cover the handle.
    unsafe { run_ref(run) }.map_or(0, |run| run.origin.user_data) as *mut c_void
}

/// Returns whether the run has been asked to stop, or has been reported. For NULL it is false.
/// This is one atomic load, and async-signal-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_should_stop(run: *const synapsys_run) -> bool {
    // SAFETY: the header's rules cover the handle.
    unsafe { run_ref(run) }.is_some_and(Run::should_stop)
}

/// Sleeps for `timeout_ms`, or until a stop, and returns `synapsys_run_should_stop`.
///
/// Where no stop can come (for NULL, or in a forked child) it is a plain sleep, and with
/// SYNAPSYS_FOREVER it returns at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_wait_stop(run: *const synapsys_run, timeout_ms: i32) -> bool {
    // SAFETY: the header's rules cover the handle.
    let run = unsafe { run_ref(run) };
    let wait = || match (run, timeout(timeout_ms)) {
        (Some(run), Ok(timeout)) => run.wait_stop(crate::sync::after(timeout)),
        (None, Ok(Some(timeout))) => {
            thread::sleep(timeout);
            false
        }
        _ => run.is_some_and(Run::should_stop),
    };
    panics::catch(wait).unwrap_or(false)
}

/// Returns a descriptor that is readable once `synapsys_run_should_stop` is true, or ERR_SYSTEM.
/// It belongs to the run and lasts as long as it does: poll it, and never read or close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_stop_fd(run: *mut synapsys_run) -> i32 {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, Run::stop_descriptor) }
}

/// Sets a hook that unblocks the body, like C++'s `std::stop_callback`. It runs at most once, on a
/// thread of its own, when a stop is requested, or at once if one has been. A run that ends by
/// itself does not call it.
///
/// NULL removes the hook, and another hook replaces it. Both wait for a call in progress, unless
/// made from it, so the body can then release what the hook touches. A hook left in place may run
/// after the body has returned, and the run is `stopping` until it is done.
///
/// Returns OK, CLOSED for a hook on a reported run, or ERR_SYSTEM if it is due and gets no thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_on_stop(
    run: *mut synapsys_run,
    hook: synapsys_hook_fn,
    user_data: *mut c_void,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and the hook.
    unsafe { with_run(run, |run| run.set_hook(to_hook(hook, user_data))) }
}

/// Asks the run to stop, just as a stop from Core does.
///
/// Returns OK, or CLOSED once the run has been reported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_request_stop(run: *mut synapsys_run) -> synapsys_result {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, Run::request_stop) }
}

/// Queues output for Core, and for Core alone. The bytes are copied, need not be whole lines or
/// valid UTF-8, and may be NULL if `length` is 0. It never waits for Core.
///
/// Returns OK, or CLOSED once the run has been reported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_write(
    run: *mut synapsys_run,
    stream: synapsys_stream,
    bytes: *const c_char,
    length: usize,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and the bytes, whose pointer and length are checked.
    unsafe {
        with_run(run, |run| {
            let bytes = match length {
                0 => &[],
                _ if bytes.is_null() || length > isize::MAX as usize => {
                    return Err(Kind::Argument.into());
                }
                _ => slice::from_raw_parts(bytes.cast(), length),
            };
            run.write(to_stream(stream)?, bytes)
        })
    }
}

/// Returns the writing end of a pipe to Core, such as for a child's stdout. The caller owns it and
/// closes it. What is in the pipe when the run ends is sent, and what comes later is discarded,
/// without SIGPIPE. Each open pipe takes a thread.
///
/// Returns the descriptor, ERR_SYSTEM, or ERR_STATE once the run has been reported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_open_output(
    run: *mut synapsys_run,
    stream: synapsys_stream,
) -> i32 {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, |run| Ok(run.open_output(to_stream(stream)?)?.into_raw_fd())) }
}

/// Reports that a host-run run has ended well, so that its process becomes `idle`. The caller
/// still frees it. On a library-run run it does nothing: the body's return decides.
///
/// Returns OK, or ERR_STATE if the run has already been reported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_complete(run: *mut synapsys_run) -> synapsys_result {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, |run| run.report(None)) }
}

/// Reports that a host-run run has failed. The caller still frees it. On a library-run run, the
/// first reason given counts when the body returns, whatever it returns. `reason` becomes the
/// run's last output. It may be NULL, and invalid UTF-8 in it is replaced.
///
/// Returns OK, or ERR_STATE if the run has already been reported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_fail(
    run: *mut synapsys_run,
    reason: *const c_char,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and the string.
    unsafe {
        with_run(run, |run| {
            let reason = c_str(reason).unwrap_or_default().to_string_lossy();
            run.report(Some(if reason.trim().is_empty() {
                "no reason was given".into()
            } else {
                reason.into_owned()
            }))
        })
    }
}

/// Frees a run from `synapsys_worker_accept`. If it has not been reported, it has failed. No other
/// call on it may be in progress, except from its stop hook. On a library-run run it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_free(run: *mut synapsys_run) {
    // SAFETY: the header's rules cover the handle.
    if unsafe { run_ref(run) }.is_some_and(|run| run.origin.is_hosted && !run.is_inherited()) {
        // SAFETY: a hosted run's handle came from `Arc::into_raw`, and the host gives it up here.
        let run = unsafe { Arc::from_raw(run.cast::<Run>()) };
        let _ = panics::catch(move || {
            run.report(Some("the run was freed without being reported".into()))
        });
    }
}
