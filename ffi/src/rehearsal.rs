//! The exports for unit tests of a job.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::{Arc, Weak};

use synapsys::{ErrorKind, ProcessType, Result, Run, State, Stopper};

use crate::body::{DestroyOnDrop, job_with_body};
use crate::boundary::*;
use crate::current::with_current_run;
use crate::types::*;

thread_local! {
    /// The rehearsed bodies that this thread has begun, and not yet freed. Another thread may free
    /// one, and its entry here keeps a later run from getting the same address.
    static BEGUN_HERE: RefCell<Vec<Weak<Run>>> = const { RefCell::new(Vec::new()) };
}

/// Returns whether the calling thread frees a rehearsed body as its owner. The body, its hook and
/// its helpers do not: a worker's run ignores their call, and here they would wait for themselves.
pub fn is_freed_by_owner(run: &Run) -> bool {
    let is_this_run = |begun: &mut Weak<Run>| ptr::eq(begun.as_ptr(), run);
    let was_begun_here =
        BEGUN_HERE.try_with(|begun| begun.borrow_mut().extract_if(.., is_this_run).count() > 0);
    let is_current = with_current_run(|current| ptr::eq(current, run)) == Some(true);
    !run.is_in_callback() && (was_begun_here.unwrap_or(true) || !is_current)
}

/// For unit tests of a job: returns a host-run run that belongs to no worker, and whose id is 1.
/// The caller owns it. Stop it with `synapsys_run_request_stop`. NULL means a bad `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_rehearse(name: *const c_char) -> *mut synapsys_run {
    // SAFETY: the header's rules cover the string.
    unsafe { to_handle(name, |name| Ok(Run::rehearse(name).into_shared())) }
}

/// Like `synapsys_run_rehearse`, but it calls `body` as a worker would: on a thread, with the run as
/// its current one. `synapsys_run_free` asks it to stop, and waits for its end. As on a worker's run,
/// that call does nothing from the body, its hook, or a helper thread that has the run as current.
/// NULL means a bad `name`, no `body`, or no thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_rehearse_body(
    name: *const c_char,
    body: synapsys_body_fn,
    user_data: *mut c_void,
) -> *mut synapsys_run {
    // SAFETY: the header's rules cover the string and the body.
    unsafe {
        to_handle(name, |name| {
            let body = body.ok_or(ErrorKind::Argument)?;
            let job = job_with_body(name, ProcessType::Endless, body, DestroyOnDrop(None));
            let run = job.tag(user_data as usize).rehearse()?.into_shared();
            let _ = BEGUN_HERE.try_with(|begun| {
                let mut begun = begun.borrow_mut();
                begun.retain(|earlier| earlier.strong_count() > 0);
                begun.push(Arc::downgrade(&run));
            });
            Ok(run)
        })
    }
}

/// # Safety
/// `name` is NULL or a string.
unsafe fn to_handle(
    name: *const c_char,
    rehearse: impl FnOnce(&str) -> Result<Arc<Run>>,
) -> *mut synapsys_run {
    // SAFETY: the caller vouches for `name`.
    match catch_panic(|| rehearse(unsafe { required_str(name, "the process name") }?)) {
        Ok(Ok(run)) => Arc::into_raw(run).cast_mut().cast(),
        _ => ptr::null_mut(),
    }
}

/// Stops a rehearsal for `reason`, a `SYNAPSYS_STOP_` constant other than NONE.
///
/// Returns OK, CLOSED once it has been reported, or ERR_STATE for any other run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_rehearse_stop(
    run: *mut synapsys_run,
    reason: i32,
) -> synapsys_result {
    let stop = |run: &Run| match reason {
        SYNAPSYS_STOP_OPERATOR => run.rehearse_stop(Stopper::Operator),
        SYNAPSYS_STOP_SHUTDOWN => run.rehearse_stop(Stopper::Shutdown),
        SYNAPSYS_STOP_HOST => run.rehearse_stop(Stopper::Host),
        _ => Err(ErrorKind::Argument.into()),
    };
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, stop) }
}

/// Waits until a whole line of a rehearsal holds `text`.
///
/// Returns OK, TIMEOUT, CLOSED if it has ended without one, or ERR_STATE for any other run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_wait_for_output(
    run: *mut synapsys_run,
    text: *const c_char,
    timeout_ms: i32,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and the string.
    unsafe {
        with_run(run, |run| {
            run.wait_for_output(required_str(text, "the text")?, timeout(timeout_ms)?)
        })
    }
}

/// Waits until a rehearsal has ended, which is when its body and any stop hook have returned.
///
/// Returns OK, TIMEOUT, or ERR_STATE for any other run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_wait_for_end(
    run: *mut synapsys_run,
    timeout_ms: i32,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, |run| run.wait_for_end(timeout(timeout_ms)?).map(drop)) }
}

/// Returns the `SYNAPSYS_STATE_` that Core would show for a rehearsal, or ERR_STATE for any other run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_rehearsal_state(run: *mut synapsys_run) -> i32 {
    let state = |run: &Run| {
        Ok(match run.transcript().ok_or(ErrorKind::State)?.state {
            State::Idle => SYNAPSYS_STATE_IDLE,
            State::Running => SYNAPSYS_STATE_RUNNING,
            State::Stopping => SYNAPSYS_STATE_STOPPING,
            State::Failed => SYNAPSYS_STATE_FAILED,
        })
    };
    // SAFETY: the header's rules cover the handle.
    unsafe { with_run(run, state) }
}

/// Writes a rehearsal's lines so far, each with a newline.
///
/// Like `snprintf`, writes at most `size` bytes, NUL included, and returns the length of the whole
/// text; or ERR_STATE for any other run. `text` may be NULL if `size` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_rehearsal_output(
    run: *mut synapsys_run,
    text: *mut c_char,
    size: usize,
) -> i64 {
    // SAFETY: the header's rules cover the handle and the buffer.
    unsafe {
        with_run(run, |run| {
            copy_like_snprintf(&run.transcript().ok_or(ErrorKind::State)?.output(), text, size)
        })
    }
}

/// Writes what Core would know of a rehearsal, as JSON: its `state`; its `outcome`,
/// which is null or as `lastOutcome` in the status, and `lines`, each an array of its stream's name
/// and its text.
///
/// Like `snprintf`, writes at most `size` bytes, NUL included, and returns the length of the whole
/// text; or ERR_STATE for any other run. `json` may be NULL if `size` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_transcript(
    run: *mut synapsys_run,
    json: *mut c_char,
    size: usize,
) -> i64 {
    // SAFETY: the header's rules cover the handle and the buffer.
    unsafe {
        with_run(run, |run| {
            copy_like_snprintf(&run.transcript().ok_or(ErrorKind::State)?.to_json(), json, size)
        })
    }
}
