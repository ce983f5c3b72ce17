//! The exports that end a worker.

use std::ffi::c_char;
use std::sync::Arc;
use std::time::Duration;

use synapsys::{Budget, Worker, embed};

use crate::boundary::*;
use crate::types::*;

/// Ends commands, withdraws offers and has every run asked to stop, while the beats go on.
///
/// It is async-signal-safe, never blocks and keeps `errno`. On Windows, a console control handler
/// may call it. Remove a handler that calls it before `synapsys_worker_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_request_shutdown(worker: *mut synapsys_worker) {
    // SAFETY: the header's rules cover the handle.
    // Nothing catches panics here: this cannot panic, and catching may allocate.
    if let Some(worker) = unsafe { worker.cast::<Worker>().as_ref() } {
        embed::sanitizer::release();
        worker.request_shutdown();
    }
}

/// For the host's own crash handler: tells Core that every live run has failed, and sends each one's
/// pending output and then `reason`, which may be NULL and is cut at 4,096 bytes. A backlog that does
/// not fit the time is cut to its end. Afterwards the worker sends nothing more, and the program should
/// end. No run is stopped, and no shutdown requested.
///
/// It is async-signal-safe, keeps `errno`, and returns by its timeout whatever locks the crash has
/// left held. If several threads call it, the first gives the reason, and all wait. Remove a handler
/// that calls it before `synapsys_worker_free`.
///
/// Returns OK once Core has the states and the last lines, TIMEOUT, ERR_UNREACHABLE, or CLOSED if the worker is not beating.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_report_crash(
    worker: *mut synapsys_worker,
    reason: *const c_char,
    timeout_ms: i32,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and the string.
    let (worker, reason) = unsafe { (worker.cast::<Worker>().as_ref(), optional_c_str(reason)) };
    // Nothing catches panics or makes an `Error` here, since either may allocate.
    let Some(worker) = worker.filter(|_| timeout_ms >= SYNAPSYS_FOREVER) else {
        return SYNAPSYS_ERR_ARGUMENT;
    };
    let timeout = u64::try_from(timeout_ms).ok().map(Duration::from_millis);
    let reason = reason.unwrap_or_default().to_bytes();
    let outcome = embed::sanitizer::in_library(|| worker.report_crash(reason, timeout));
    outcome.map_or_else(to_result_code, |()| SYNAPSYS_OK)
}

/// Waits until a shutdown has been requested.
///
/// Returns OK or TIMEOUT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_wait(
    worker: *mut synapsys_worker,
    timeout_ms: i32,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_worker(worker, |worker| worker.wait_timeout(timeout(timeout_ms)?)) }
}

/// Requests a shutdown, waits for the runs, and sends a final beat, all within `timeout_ms`, which
/// may be SYNAPSYS_CONFIGURED_TIMEOUT. Its last quarter, 1 s at most, is kept for that beat. Runs
/// that outlive it are named in a warning, never killed. A second call only waits for the first.
///
/// Returns OK if no run remains, TIMEOUT if some do, or ERR_STATE from one of this worker's
/// bodies, stop hooks or its logger.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_shutdown(
    worker: *mut synapsys_worker,
    timeout_ms: i32,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_worker(worker, |worker| worker.shutdown(budget(timeout_ms)?)) }
}

/// Like `synapsys_worker_shutdown`, but it returns at once, and a callback may call it. The
/// FINISHED event has the outcome, and after it `synapsys_worker_free` does not wait.
///
/// Returns OK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_begin_shutdown(
    worker: *mut synapsys_worker,
    timeout_ms: i32,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_worker(worker, |worker| worker.begin_shutdown(budget(timeout_ms)?)) }
}

/// Shuts the worker down, or waits for a shutdown that has begun, and frees it. No other call on
/// it may be in progress. Its runs stay valid. From a callback it does not wait: the shutdown goes
/// on in the background.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_free(worker: *mut synapsys_worker) {
    if !worker.is_null() {
        // SAFETY: the handle came from `Arc::into_raw`, and the host gives it up here.
        let worker = unsafe { Arc::from_raw(worker.cast::<Worker>()) };
        let _ = exchange(move || {
            // A start that has not returned is the other owner. It learns of the shutdown now,
            // and drops the worker later.
            if Arc::strong_count(&worker) > 1 {
                let _ = worker.begin_shutdown(Budget::Configured);
            }
            Ok(())
        });
    }
}
