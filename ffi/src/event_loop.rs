//! The exports for event loops and bindings: host-run starts, events and messages.

use std::ffi::c_char;
use std::ptr;
use std::sync::Arc;

use synapsys::{ErrorKind, Event, HostedRun, Result, Worker, embed};

use crate::boundary::*;
use crate::platform::unix_descriptor;
use crate::types::*;

/// Waits for a start of the host-run process `name`, or with NULL of any, and takes it. Only now
/// is the process `running` and the command acknowledged. For what is left of the timeout it then
/// waits as `synapsys_run_wait_to_begin` does, and gives the run either way. The caller owns `*run`:
/// report it once with `synapsys_run_complete` or `synapsys_run_fail`, then free it.
///
/// Returns OK, TIMEOUT, CLOSED once a shutdown has been requested, or ERR_ARGUMENT for a name that
/// is unknown, removed or library-run. Unless it returns OK, `*run` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_accept(
    worker: *mut synapsys_worker,
    name: *const c_char,
    timeout_ms: i32,
    run: *mut *mut synapsys_run,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle, the string and `run`.
    unsafe {
        take_start(worker, name, run, |worker, name| worker.accept(name, timeout(timeout_ms)?))
    }
}

/// Like `synapsys_worker_accept`, with the same results, but the start is not acknowledged until
/// `synapsys_run_confirm`. It is for a host that may yet get no thread for the run. If the run is
/// failed or freed before it is confirmed, the process is `failed`, and Core sends the start again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_reserve(
    worker: *mut synapsys_worker,
    name: *const c_char,
    timeout_ms: i32,
    run: *mut *mut synapsys_run,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle, the string and `run`.
    unsafe {
        take_start(worker, name, run, |worker, name| worker.reserve(name, timeout(timeout_ms)?))
    }
}

/// Writes the run that `take` returns to `*run`, as a handle that the host owns.
///
/// # Safety
/// Each pointer is NULL or valid.
unsafe fn take_start(
    worker: *mut synapsys_worker,
    name: *const c_char,
    run: *mut *mut synapsys_run,
    take: impl FnOnce(&Worker, Option<&str>) -> Result<HostedRun>,
) -> synapsys_result {
    if run.is_null() {
        return SYNAPSYS_ERR_ARGUMENT;
    }
    // SAFETY: the caller vouches for the pointers, and `run` is not NULL.
    unsafe {
        run.write(ptr::null_mut());
        with_worker(worker, |worker| {
            let name =
                if name.is_null() { None } else { Some(required_str(name, "the process name")?) };
            let taken = take(worker, name)?.into_shared();
            run.write(Arc::into_raw(taken).cast_mut().cast());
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
    // SAFETY: the header's rules cover the handle and `event`.
    unsafe { take_event(worker, event, |worker| worker.next_event(timeout(timeout_ms)?)) }
}

/// Returns a descriptor that is readable while an event waits, or ERR_SYSTEM. It belongs to the
/// worker and lasts until `synapsys_worker_free`: poll it, and never read or close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_event_fd(worker: *mut synapsys_worker) -> i32 {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_worker(worker, |worker| unix_descriptor(|| worker.event_pollable())) }
}

/// With `log-target=events`, keeps messages in a queue apart from the events, so that a slow reader
/// of them delays no command. A MESSAGES event then stands in for LOG events.
///
/// Returns OK, or ERR_STATE once the worker is started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_queue_messages(
    worker: *mut synapsys_worker,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle.
    unsafe { with_worker(worker, Worker::queue_messages) }
}

/// Copies the oldest message that waits to `*event`, as a LOG event. It never waits, and works after
/// the shutdown too. Beyond 10,000 the oldest are dropped, and one message says how many.
///
/// Returns OK, or TIMEOUT if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_next_message(
    worker: *mut synapsys_worker,
    event: *mut synapsys_event,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and `event`.
    unsafe {
        take_event(worker, event, |worker| {
            let (level, message) = worker.next_message()?.ok_or(ErrorKind::Timeout)?;
            Ok(Event::Log(level, message))
        })
    }
}

/// Logs a message as the library logs its own: filtered by `log-level`, with the token masked, on one
/// line, and without waiting. `level` is a `SYNAPSYS_LOG_` constant, and invalid UTF-8 is replaced.
///
/// Returns OK, or ERR_STATE before the start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_log(
    worker: *mut synapsys_worker,
    level: i32,
    message: *const c_char,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and the string.
    unsafe {
        with_worker(worker, |worker| {
            worker.log(
                to_level(level)?,
                optional_c_str(message).ok_or(ErrorKind::Argument)?.to_string_lossy(),
            )
        })
    }
}

/// Copies the event that `take` returns to `*event`.
///
/// # Safety
/// Each pointer is NULL or valid.
unsafe fn take_event(
    worker: *mut synapsys_worker,
    event: *mut synapsys_event,
    take: impl FnOnce(&Worker) -> Result<Event>,
) -> synapsys_result {
    if event.is_null() {
        return SYNAPSYS_ERR_ARGUMENT;
    }
    // SAFETY: the caller vouches for the pointers, and `event` is not NULL.
    unsafe {
        with_worker(worker, |worker| {
            event.write(to_c_event(take(worker)?));
            Ok(())
        })
    }
}

fn to_c_event(event: Event) -> synapsys_event {
    let with_outcome = |kind, outcome: Result| match outcome {
        Ok(()) => (kind, SYNAPSYS_OK, String::new()),
        Err(error) => (kind, to_result_code(error.kind()), embed::one_line(&error.to_string())),
    };
    let (kind, level, text) = match event {
        Event::Start(name) => (SYNAPSYS_EVENT_START, 0, name.to_string()),
        Event::Stop(name) => (SYNAPSYS_EVENT_STOP, 0, name.to_string()),
        Event::Begin(name) => (SYNAPSYS_EVENT_BEGIN, 0, name.to_string()),
        Event::Shutdown => (SYNAPSYS_EVENT_SHUTDOWN, 0, String::new()),
        Event::Log(level, message) => (SYNAPSYS_EVENT_LOG, to_level_constant(level), message),
        Event::Started(result) => with_outcome(SYNAPSYS_EVENT_STARTED, result),
        Event::Finished(result) => with_outcome(SYNAPSYS_EVENT_FINISHED, result),
        Event::Messages => (SYNAPSYS_EVENT_MESSAGES, 0, String::new()),
        // The header tells hosts to ignore a kind that they do not know.
        _ => (0, 0, String::new()),
    };
    let mut event = synapsys_event { kind, level, text: [0; 1024] };
    // SAFETY: the pointer and the size come from one array.
    unsafe { copy_truncated(&text, event.text.as_mut_ptr(), event.text.len()) };
    event
}
