//! The exports that take a `synapsys_worker`.

use std::ffi::{CString, c_char, c_void};
use std::ptr;
use std::sync::Arc;

use super::boundary::*;
use super::run::to_body;
use super::types::*;
use crate::error::Kind;
use crate::events::{Event, Hint};
use crate::log::Logger;
use crate::worker::{Budget, Worker};
use crate::{panics, sys};

/// Returns a new worker, which the caller owns and frees with `synapsys_worker_free`. It has no
/// thread and no descriptor yet. NULL means a bug in the library.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_worker_new() -> *mut synapsys_worker {
    panics::catch(|| Box::into_raw(Box::new(Worker::new())).cast()).unwrap_or(ptr::null_mut())
}

/// Sets one setting, such as "core-url", over its environment variable. The value is trimmed, and
/// an empty one undoes an earlier call.
///
/// Returns OK, ERR_CONFIG for a bad key or value, or ERR_STATE once the worker is started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_set(
    worker: *mut synapsys_worker,
    key: *const c_char,
    value: *const c_char,
    error: *mut synapsys_error,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle, both strings and `error`.
    unsafe {
        explain(worker, error, |worker| {
            let key = utf8(key, "the setting's key")?;
            worker.set(key, utf8(value, &format!("the value of {key:.32}"))?)
        })
    }
}

/// Checks the settings and the environment as `synapsys_worker_start` would, without reading a
/// file or starting anything.
///
/// Returns OK or ERR_CONFIG.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_check_settings(
    worker: *mut synapsys_worker,
    error: *mut synapsys_error,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and `error`.
    unsafe { explain(worker, error, Worker::check_settings) }
}

/// Sends the library's messages to `logger`, in place of `log-target`. NULL undoes that. The
/// logger is called for one message at a time, on a thread of its own with signals blocked, and
/// may be slow. `user_data` must last until the release hook runs.
///
/// Returns OK, or ERR_STATE once the worker is started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_set_logger(
    worker: *mut synapsys_worker,
    logger: synapsys_log_fn,
    user_data: *mut c_void,
) -> synapsys_result {
    let user_data = user_data as usize;
    let logger = logger.map(|function| -> Logger {
        Arc::new(move |level, message| {
            let message = CString::new(message).unwrap_or_default();
            // SAFETY: the host gave this function for this call, and `message` outlives it.
            unsafe { function(level_constant(level), message.as_ptr(), user_data as *mut c_void) }
        })
    });
    // SAFETY: the header's rules cover the handle.
    unsafe { with_worker(worker, |worker| worker.set_logger(logger)) }
}

/// Sets the hook that says when every `user_data` may be released. It is called once: after
/// `synapsys_worker_free`, after the last run has ended, and after the last call of the logger.
/// That is within `synapsys_worker_free`, unless one of those outlives it; then it is on that one's
/// thread. A second call replaces the hook, and NULL removes it.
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
        explain(worker, error, |worker| {
            worker.register(
                utf8(name, "the process name")?,
                process_type(r#type)?,
                to_body(body),
                user_data as usize,
            )
        })
    }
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
        with_worker(worker, |worker| worker.set_state_known(utf8(name, "the process name")?, known))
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
    unsafe { explain(worker, error, Worker::start) }
}

/// Waits for a start of the host-run process `name`, or with NULL of any, and takes it. Only now
/// is the process `running` and the command acknowledged. The caller owns `*run`: report it once
/// with `synapsys_run_complete` or `synapsys_run_fail`, then free it.
///
/// Returns OK, TIMEOUT, CLOSED once a shutdown has been requested, or ERR_ARGUMENT for a name that
/// is unknown or library-run. Unless it returns OK, `*run` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_accept(
    worker: *mut synapsys_worker,
    name: *const c_char,
    timeout_ms: i32,
    run: *mut *mut synapsys_run,
) -> synapsys_result {
    if run.is_null() {
        return SYNAPSYS_ERR_ARGUMENT;
    }
    // SAFETY: the header's rules cover the handle, the string and `run`, which is not NULL.
    unsafe {
        run.write(ptr::null_mut());
        with_worker(worker, |worker| {
            let name = (!name.is_null()).then(|| utf8(name, "the process name")).transpose()?;
            run.write(Arc::into_raw(worker.accept(name, deadline(timeout_ms)?)?).cast_mut().cast());
            Ok(())
        })
    }
}

/// Waits for the next event, and copies it to `*event`. START and STOP coalesce per process and
/// are never dropped. LOG events come after any others that wait, and beyond 10,000 are dropped.
///
/// Returns OK, TIMEOUT, or CLOSED once the shutdown is done and no event is left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_next_event(
    worker: *mut synapsys_worker,
    timeout_ms: i32,
    event: *mut synapsys_event,
) -> synapsys_result {
    if event.is_null() {
        return SYNAPSYS_ERR_ARGUMENT;
    }
    // SAFETY: the header's rules cover the handle and `event`, which is not NULL.
    unsafe {
        with_worker(worker, |worker| {
            worker.next_event(deadline(timeout_ms)?).map(|next| event.write(to_c_event(&next)))
        })
    }
}

fn to_c_event(event: &Event) -> synapsys_event {
    let (kind, level, text) = match event {
        Event::Hint(Hint::Start(name)) => (SYNAPSYS_EVENT_START, 0, &**name),
        Event::Hint(Hint::Stop(name)) => (SYNAPSYS_EVENT_STOP, 0, &**name),
        Event::Hint(Hint::Shutdown) => (SYNAPSYS_EVENT_SHUTDOWN, 0, ""),
        Event::Log(level, message) => (SYNAPSYS_EVENT_LOG, level_constant(*level), &**message),
    };
    let mut event = synapsys_event { kind, level, text: [0; 1024] };
    // SAFETY: the pointer and the size come from one array.
    unsafe { copy_out(text, event.text.as_mut_ptr(), event.text.len()) };
    event
}

/// Returns a descriptor that is readable while an event waits, or ERR_SYSTEM. It belongs to the
/// worker and lasts until `synapsys_worker_free`: poll it, and never read or close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_event_fd(worker: *mut synapsys_worker) -> i32 {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_worker(worker, Worker::event_descriptor) }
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
    // SAFETY: the header's rules cover the handle and the buffer, which is not NULL if it has a size.
    unsafe {
        with_worker(worker, |worker| {
            if json.is_null() && size > 0 {
                return Err(Kind::Argument.into());
            }
            let status = worker.status()?;
            copy_out(&status, json, size);
            Ok(status.len())
        })
    }
}

/// Ends commands, withdraws offers and has every run asked to stop, while the beats go on.
///
/// It is async-signal-safe, never blocks and keeps `errno`. Remove a signal handler that calls it
/// before `synapsys_worker_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_request_shutdown(worker: *mut synapsys_worker) {
    // SAFETY: the header's rules cover the handle.
    // No guard: it cannot panic, and the guard's thread-local storage may allocate.
    if let Some(worker) = unsafe { worker.cast::<Worker>().as_ref() } {
        sys::host::keeping_errno(|| worker.request_shutdown());
    }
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
    unsafe { with_worker(worker, |worker| worker.wait(deadline(timeout_ms)?)) }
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
    let budget = match timeout_ms {
        SYNAPSYS_CONFIGURED_TIMEOUT => Ok(Budget::Configured),
        _ => timeout(timeout_ms).map(Budget::Of),
    };
    // SAFETY: the header's rules cover the handle.
    unsafe { with_worker(worker, |worker| worker.shutdown(budget?)) }
}

/// Shuts the worker down if nobody has, and frees it. No other call on it may be in progress.
/// Its runs stay valid. From a callback it does not wait: the shutdown goes on in the background.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_free(worker: *mut synapsys_worker) {
    if !worker.is_null() {
        // SAFETY: the handle came from `Box::into_raw`, and the host gives it up here.
        let worker = unsafe { Box::from_raw(worker.cast::<Worker>()) };
        let _ = panics::catch(|| worker.free());
    }
}
