//! The exports that make a worker, give it processes, and start it.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;

use synapsys::{ErrorKind, Job, Result, Worker, embed};

use crate::body::{DestroyOnDrop, job_with_body};
use crate::boundary::*;
use crate::types::*;

/// Returns a new worker, which the caller owns and frees with `synapsys_worker_free`. It has no
/// thread and no descriptor yet. NULL means a bug in the library.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_worker_new() -> *mut synapsys_worker {
    let make = || {
        let worker = Worker::new("c");
        embed::install_quiet_hook();
        Arc::into_raw(Arc::new(worker)).cast_mut().cast()
    };
    catch_panic(make).unwrap_or(ptr::null_mut())
}

/// Sets the release hook, which says when every `user_data` may be freed. It is called once: after
/// `synapsys_worker_free`, after the last run has ended, and after the last call of the logger.
/// That is within `synapsys_worker_free`, unless a run or a call of the logger outlasts that; then it
/// is on their thread. A second call replaces the hook, and NULL removes it.
///
/// Returns OK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_on_release(
    worker: *mut synapsys_worker,
    hook: synapsys_hook_fn,
    user_data: *mut c_void,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and the hook.
    unsafe { with_worker(worker, |worker| worker.on_release(to_hook(hook, user_data))) }
}

/// Adds a process, before or after the start. `name` is trimmed, and must then be 1 to 255 bytes.
///
/// With a `body`, the process is library-run: each run gets a thread, with the default stack size
/// and the signal mask of the thread that called `synapsys_worker_start`. With NULL it is host-run:
/// take its starts with `synapsys_worker_accept`. `user_data` must last until the release hook runs.
///
/// Returns OK, ERR_ARGUMENT, ERR_LIMIT, or ERR_STATE once a shutdown has been requested.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_register(
    worker: *mut synapsys_worker,
    name: *const c_char,
    r#type: synapsys_process_type,
    body: synapsys_body_fn,
    user_data: *mut c_void,
    error: *mut synapsys_error,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle, the string, the body and `error`.
    unsafe {
        with_worker_and_error(worker, error, |worker| {
            let name = required_str(name, "the process name")?;
            let process_type = to_process_type(r#type)?;
            let job = match body {
                Some(body) => job_with_body(name, process_type, body, DestroyOnDrop(None)),
                None => Job::hosted(name, process_type),
            };
            worker.register(job.tag(user_data as usize))
        })
    }
}

/// Like `synapsys_worker_register` with a `body`, which must not be NULL, but the library owns
/// `user_data`. It calls `destroy(user_data)` exactly once: within this call if that fails, and
/// otherwise once the process has been removed, or the worker freed, and the last call of `body` has
/// returned. That is on the thread of whichever came last. A stop hook that uses `user_data` must be
/// removed before `body` returns. `destroy` may be NULL.
///
/// Returns what `synapsys_worker_register` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_register_owned(
    worker: *mut synapsys_worker,
    name: *const c_char,
    r#type: synapsys_process_type,
    body: synapsys_body_fn,
    user_data: *mut c_void,
    destroy: synapsys_hook_fn,
    error: *mut synapsys_error,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle, the string, both functions and `error`.
    unsafe {
        // This is made before any check, so that every failure drops it.
        let destroy = DestroyOnDrop(to_hook(destroy, user_data));
        with_worker_and_error(worker, error, |worker| {
            let name = required_str(name, "the process name")?;
            let body = body.ok_or_else(|| ErrorKind::Argument.because("the body is NULL"))?;
            let job = job_with_body(name, to_process_type(r#type)?, body, destroy);
            worker.register(job.tag(user_data as usize))
        })
    }
}

/// Removes a process. It takes no more starts, a run of it goes on and can be stopped, and it leaves
/// the beats once Core has heard its last state. If its name is registered again before that, it
/// keeps its state and any run, and a thread in `synapsys_worker_accept` may wait on. To learn when
/// its `user_data` can be freed, register it with `synapsys_worker_register_owned`.
///
/// Returns OK, or ERR_ARGUMENT for a name that is unknown, or whose process has left the beats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_remove(
    worker: *mut synapsys_worker,
    name: *const c_char,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and the string.
    unsafe { with_worker(worker, |worker| worker.remove(required_str(name, "the process name")?)) }
}

/// Says whether the program can tell what state a process is in. While it cannot, the process is
/// left out of beats and takes no commands; Core goes on showing its last state.
///
/// Returns OK, or ERR_ARGUMENT for an unknown name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_set_state_known(
    worker: *mut synapsys_worker,
    name: *const c_char,
    known: bool,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and the string.
    unsafe {
        with_worker(worker, |worker| {
            worker.set_state_known(required_str(name, "the process name")?, known)
        })
    }
}

/// Reads the environment and any files that the settings name, and begins to beat. It waits for
/// Core only with `fail-fast`. A start that failed can be tried again.
///
/// Returns OK, ERR_CONFIG, ERR_UNREACHABLE, ERR_SYSTEM, or ERR_STATE after a start or a shutdown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_start(
    worker: *mut synapsys_worker,
    error: *mut synapsys_error,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and `error`.
    unsafe { with_worker_and_error(worker, error, |_| keeping_alive(worker.cast(), Worker::start)) }
}

/// Like `synapsys_worker_start`, but it waits for no file and no health check. If it returns OK, a
/// STARTED event follows with the outcome.
///
/// Returns OK, ERR_CONFIG, ERR_SYSTEM, or ERR_STATE after a start or a shutdown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_begin_start(
    worker: *mut synapsys_worker,
    error: *mut synapsys_error,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and `error`.
    unsafe {
        with_worker_and_error(worker, error, |_| keeping_alive(worker.cast(), Worker::begin_start))
    }
}

/// Calls `start` with a second owner of the worker, because a body or the logger may free the
/// worker before the start has returned.
///
/// # Safety
/// `worker` is a live handle.
unsafe fn keeping_alive(worker: *const Worker, start: fn(&Worker) -> Result) -> Result {
    // SAFETY: a handle came from `Arc::into_raw`, and this takes a count of its own.
    let worker = unsafe {
        Arc::increment_strong_count(worker);
        Arc::from_raw(worker)
    };
    let result = start(&worker);
    // A `free` from a callback does not wait, so the start must not wait in its place.
    if let Some(freed) = Arc::into_inner(worker) {
        freed.shutdown_in_background();
    }
    result
}

/// Returns whether Core answered the last beat, or the worker stands by, for a health check. It is
/// false for NULL, before the first reply, for a worker that is off, and after the shutdown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_is_connected(worker: *mut synapsys_worker) -> bool {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_worker(worker, |worker| Ok(i32::from(worker.is_connected()))) == 1 }
}

/// Writes the worker's status to the caller's buffer as JSON: its settings without secrets, its
/// connection, its counters and its processes. Later versions only add fields.
///
/// Like `snprintf`, writes at most `size` bytes, NUL included, and returns the length of the whole
/// text; or a negative error. `json` may be NULL if `size` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_status(
    worker: *mut synapsys_worker,
    json: *mut c_char,
    size: usize,
) -> i64 {
    // SAFETY: the header's rules cover the handle and the buffer.
    unsafe {
        with_worker(worker, |worker| copy_like_snprintf(&worker.status()?.to_json(), json, size))
    }
}
