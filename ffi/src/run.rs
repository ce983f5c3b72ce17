//! The exports that take a `synapsys_run`.

use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::{slice, thread};

use synapsys::{ErrorKind, HostedRun, Rehearsal, Run, Stopper};

use crate::boundary::*;
use crate::current;
use crate::platform::{into_raw_pipe, unix_descriptor};
use crate::rehearsal::is_freed_by_owner;
use crate::types::*;

/// Confirms a run from `synapsys_worker_reserve`: makes the process `running`, and acknowledges the
/// start. Call it before the work begins, and then `synapsys_run_wait_to_begin`.
///
/// Returns OK; CLOSED if the start has been withdrawn meanwhile, so that the work must not begin and
/// the run is only to be freed; or ERR_STATE if it is confirmed already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_confirm(run: *mut synapsys_run) -> synapsys_result {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, Run::confirm) }
}

/// After a confirmation, waits until the work may begin. That is once Core has heard of the start,
/// so that a job which kills its program is not started again. It takes a round trip, and 1 s at
/// most. A stop or a shutdown ends the wait, and the run must still be carried out or failed. If
/// `state-dir` names a folder, there is no wait.
///
/// Returns OK, or TIMEOUT, after which a BEGIN event says when to call it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_wait_to_begin(
    run: *mut synapsys_run,
    timeout_ms: i32,
) -> synapsys_result {
    let wait = |run: &Run| {
        if run.wait_to_begin(timeout(timeout_ms)?) {
            Ok(())
        } else {
            Err(ErrorKind::Timeout.into())
        }
    };
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, wait) }
}

/// Says whether the job itself learned of a stop. A progressive run that learned of a shutdown's
/// stop was cut short, and ends as `failed`; one that finished without learning of it is `idle`.
/// The library goes by what it has told you, through a poll, a wait, a hook or a descriptor. If you
/// poll on a job's behalf, call this just before you report the end. A job that saw the stop and
/// finished its work all the same may pass false.
///
/// Returns OK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_set_stop_seen(
    run: *mut synapsys_run,
    seen: bool,
) -> synapsys_result {
    let set = |run: &Run| {
        run.set_stop_seen(seen);
        Ok(())
    };
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, set) }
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
    unsafe { run_ref(run) }.and_then(Run::id).unwrap_or(0)
}

/// Returns the `user_data` that the run's process was registered with, or NULL for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_user_data(run: *const synapsys_run) -> *mut c_void {
    // SAFETY: the header's rules cover the handle.
    unsafe { run_ref(run) }.map_or(0, Run::tag) as *mut c_void
}

/// Returns whether the run has been asked to stop, or has been reported. For NULL it is false.
/// Until then this is one atomic load. It is async-signal-safe, and keeps its value in a forked child.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_should_stop(run: *const synapsys_run) -> bool {
    // SAFETY: the header's rules cover the handle.
    tells_of_other_threads(unsafe { run_ref(run) }.is_some_and(Run::should_stop))
}

/// Returns whether the run was asked to stop before it was reported. Unlike `synapsys_run_should_stop`
/// it stays false for a run that ends by itself. For NULL, and in a forked child, it is false.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_stop_requested(run: *const synapsys_run) -> bool {
    // SAFETY: the header's rules cover the handle.
    unsafe { synapsys_run_stop_reason(run) != SYNAPSYS_STOP_NONE }
}

/// Returns who asked the run to stop, as a `SYNAPSYS_STOP_` constant. It is SYNAPSYS_STOP_NONE
/// whenever `synapsys_run_stop_requested` is false.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_stop_reason(run: *const synapsys_run) -> i32 {
    // SAFETY: the header's rules cover the handle.
    let stopper = unsafe { run_ref(run) }.and_then(Run::stopper);
    tells_of_other_threads(stopper.is_some());
    match stopper {
        None => SYNAPSYS_STOP_NONE,
        Some(Stopper::Operator) => SYNAPSYS_STOP_OPERATOR,
        Some(Stopper::Shutdown) => SYNAPSYS_STOP_SHUTDOWN,
        Some(_) => SYNAPSYS_STOP_HOST,
    }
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
        (Some(run), Ok(timeout)) => run.wait_stop(timeout),
        (None, Ok(Some(timeout))) => {
            thread::sleep(timeout);
            false
        }
        _ => run.is_some_and(Run::should_stop),
    };
    tells_of_other_threads(catch_panic(wait).unwrap_or(false))
}

/// Returns a descriptor that is readable once `synapsys_run_should_stop` is true, or ERR_SYSTEM.
/// It belongs to the run and lasts as long as it does: poll it, and never read or close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_stop_fd(run: *mut synapsys_run) -> i32 {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, |run| unix_descriptor(|| run.stop_pollable())) }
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
    unsafe {
        with_run(run, |run| match to_hook(hook, user_data) {
            Some(hook) => {
                // The run holds its hook, so a strong reference would keep both for ever.
                let weak = Arc::downgrade(&run.share());
                run.on_stop(move || {
                    current::set(weak.upgrade().as_deref());
                    hook();
                    current::set(None);
                })
            }
            None => run.remove_stop_hook(),
        })
    }
}

/// For a host that runs stop hooks itself: call it on a STOP event. It returns true at most once for
/// a run, if a stop has been requested and the run is not yet reported. The run then stays
/// `stopping`, and takes output, until `synapsys_run_end_stop_hook`; do not free it before that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_begin_stop_hook(run: *mut synapsys_run) -> bool {
    // SAFETY: the header's rules cover the handle.
    tells_of_other_threads(unsafe { run_ref(run) }.is_some_and(Run::begin_stop_hook))
}

/// Says that the host's stop hook has returned.
///
/// Returns OK, or ERR_STATE unless `synapsys_run_begin_stop_hook` has returned true.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_end_stop_hook(run: *mut synapsys_run) -> synapsys_result {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, Run::end_stop_hook) }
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
    // SAFETY: the header's rules cover the handle and the bytes.
    unsafe { give_to_run(run, |run| run.write(to_stream(stream)?, to_bytes(bytes, length)?)) }
}

/// Like `synapsys_run_write`, but no other thread's text joins this thread's unfinished line. It is for
/// threads that each write their lines in pieces. Inside a crash handler it takes nothing, and gives CLOSED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_write_from_thread(
    run: *mut synapsys_run,
    stream: synapsys_stream,
    bytes: *const c_char,
    length: usize,
) -> synapsys_result {
    if current::is_in_crash_handler() {
        return SYNAPSYS_CLOSED;
    }
    // SAFETY: the header's rules cover the handle and the bytes.
    unsafe {
        give_to_run(run, |run| run.write_from_thread(to_stream(stream)?, to_bytes(bytes, length)?))
    }
}

/// Queues the text of an error, such as a traceback, as lines of their own on stderr. Unlike output it
/// is never redrawn: a `\r` is a line break. It fails nothing, and invalid UTF-8 is replaced.
///
/// Returns OK, also once the run has been reported, when the text is dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_write_error(
    run: *mut synapsys_run,
    text: *const c_char,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and the string.
    unsafe {
        give_to_run(run, |run| {
            run.write_error(&optional_c_str(text).ok_or(ErrorKind::Argument)?.to_string_lossy())
        })
    }
}

/// # Safety
/// `bytes` is NULL, or is readable for `length` bytes while the result is in use.
unsafe fn to_bytes<'a>(bytes: *const c_char, length: usize) -> synapsys::Result<&'a [u8]> {
    if length == 0 {
        Ok(&[])
    } else if bytes.is_null() || length > isize::MAX as usize {
        Err(ErrorKind::Argument.into())
    } else {
        // SAFETY: the caller vouches for the bytes, whose pointer and length have been checked.
        Ok(unsafe { slice::from_raw_parts(bytes.cast(), length) })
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
    unsafe {
        with_run(run, |run| {
            unix_descriptor(|| run.open_output(to_stream(stream)?).map(into_raw_pipe))
        })
    }
}

/// Reports that a host-run run has ended well, so that its process becomes `idle`. The caller
/// still frees it. On a library-run run it does nothing: the body's return decides.
///
/// Returns OK, or ERR_STATE if the run has already been reported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_complete(run: *mut synapsys_run) -> synapsys_result {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, Run::complete) }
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
        with_run(run, |run| run.fail(optional_c_str(reason).unwrap_or_default().to_string_lossy()))
    }
}

/// Reports an error of a kind that a stop causes, such as a socket that the stop hook closed. After a
/// stop it is `synapsys_run_complete`, with `reason` in the run's output. Otherwise it is
/// `synapsys_run_fail`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_fail_unless_stopped(
    run: *mut synapsys_run,
    reason: *const c_char,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and the string.
    unsafe {
        with_run(run, |run| {
            run.fail_unless_stopped(optional_c_str(reason).unwrap_or_default().to_string_lossy())
        })
    }
}

/// Frees a run that the caller owns. If it has not been reported, it has failed. No other call on it
/// may be in progress, except from its stop hook, or by whoever has retained it or has it as current.
/// On a worker's library-run run it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_free(run: *mut synapsys_run) {
    // SAFETY: the header's rules cover the handle.
    let Some(borrowed) = (unsafe { run_ref(run) }) else { return };
    // SAFETY: a handle that the host owns came from `Arc::into_raw`, and the host gives it up here.
    let take = || unsafe { Arc::from_raw(run.cast::<Run>()) };
    if borrowed.is_hosted() {
        let _ = catch_panic(|| drop(HostedRun::from(take())));
    } else if borrowed.is_rehearsal() && is_freed_by_owner(borrowed) {
        let _ = catch_panic(|| drop(Rehearsal::from(take())));
        tells_of_other_threads(true);
    }
}
