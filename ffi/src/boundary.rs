//! What every export needs: NULL checks, conversions between C and Rust, and catching panics.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::time::Duration;

use synapsys::embed::sanitizer;
use synapsys::{Budget, ErrorKind, Level, ProcessType, Result, Run, Stream, Worker, embed};

use crate::types::*;

/// What an export returns when it succeeds. Its C type can also hold a negative result code.
pub trait ReturnValue {
    type C: From<synapsys_result>;
    fn into_c(self) -> Self::C;
}

impl ReturnValue for () {
    type C = synapsys_result;
    fn into_c(self) -> Self::C {
        SYNAPSYS_OK
    }
}

impl ReturnValue for i32 {
    type C = i32;
    fn into_c(self) -> i32 {
        self
    }
}

impl ReturnValue for usize {
    type C = i64;
    fn into_c(self) -> i64 {
        self as i64
    }
}

pub fn to_result_code(kind: ErrorKind) -> synapsys_result {
    match kind {
        ErrorKind::Timeout => SYNAPSYS_TIMEOUT,
        ErrorKind::Closed => SYNAPSYS_CLOSED,
        ErrorKind::Argument => SYNAPSYS_ERR_ARGUMENT,
        ErrorKind::Config => SYNAPSYS_ERR_CONFIG,
        ErrorKind::State => SYNAPSYS_ERR_STATE,
        ErrorKind::Unreachable => SYNAPSYS_ERR_UNREACHABLE,
        ErrorKind::Limit => SYNAPSYS_ERR_LIMIT,
        ErrorKind::Forked => SYNAPSYS_ERR_FORKED,
        ErrorKind::System => SYNAPSYS_ERR_SYSTEM,
        ErrorKind::Unsupported => SYNAPSYS_ERR_UNSUPPORTED,
        _ => SYNAPSYS_ERR_INTERNAL,
    }
}

/// Does the work of an export, and makes a panic an error. To a host's ThreadSanitizer, what the
/// caller has done so far comes before whatever this work leads to.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    sanitizer::detect();
    sanitizer::release();
    sanitizer::in_library(|| embed::catch(work))
}

/// Like `catch_panic`, for work from which the caller may learn what other threads have done.
pub fn exchange<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_panic(work).and_then(|outcome| outcome);
    tells_of_other_threads(!matches!(&outcome, Err(error) if error.kind() == ErrorKind::Timeout));
    outcome
}

/// Returns `is_news`. If it is true, a host's ThreadSanitizer is told of the hand-over. A poll that
/// finds nothing must order nothing, or it would hide the host's own races.
pub fn tells_of_other_threads(is_news: bool) -> bool {
    if is_news {
        sanitizer::acquire();
    }
    is_news
}

fn to_return_value<T: ReturnValue>(outcome: Result<T>) -> T::C {
    match outcome {
        Ok(value) => value.into_c(),
        Err(error) => to_result_code(error.kind()).into(),
    }
}

/// Like `with_worker`, and writes why `call` failed, or an empty string, to `error`.
///
/// # Safety
/// `worker` is NULL or live, and `error` is NULL or writable.
pub unsafe fn with_worker_and_error<T: ReturnValue>(
    worker: *mut synapsys_worker,
    error: *mut synapsys_error,
    call: impl FnOnce(&Worker) -> Result<T>,
) -> T::C {
    // SAFETY: a handle points at a `Worker`, and the caller vouches that this one is live.
    let worker = unsafe { worker.cast::<Worker>().as_ref() };
    let outcome = exchange(|| match worker {
        Some(worker) => call(worker),
        None => Err(ErrorKind::Argument.because("the worker is NULL")),
    });
    if !error.is_null() {
        let message = match &outcome {
            Ok(_) => String::new(),
            Err(error) => embed::one_line(&error.to_string()),
        };
        // SAFETY: the caller vouches for `error`, which is nothing but its array.
        unsafe { copy_truncated(&message, error.cast(), size_of::<synapsys_error>()) };
    }
    to_return_value(outcome)
}

/// Calls `call` with the worker behind a handle. NULL, an error and a panic become result codes.
///
/// # Safety
/// `worker` is NULL or live.
pub unsafe fn with_worker<T: ReturnValue>(
    worker: *mut synapsys_worker,
    call: impl FnOnce(&Worker) -> Result<T>,
) -> T::C {
    // SAFETY: the caller vouches for `worker`, and NULL is always a valid `error`.
    unsafe { with_worker_and_error(worker, ptr::null_mut(), call) }
}

/// # Safety
/// `run` is NULL, or live for `'a`.
pub unsafe fn run_ref<'a>(run: *const synapsys_run) -> Option<&'a Run> {
    // SAFETY: a handle points at a `Run`, and the caller vouches that this one is live.
    unsafe { run.cast::<Run>().as_ref() }
}

/// Calls `call` with the run behind a handle. NULL, an error and a panic become result codes.
///
/// # Safety
/// `run` is NULL or live.
pub unsafe fn with_run<T: ReturnValue>(
    run: *mut synapsys_run,
    call: impl FnOnce(&Run) -> Result<T>,
) -> T::C {
    // SAFETY: the caller vouches for `run`.
    let run = unsafe { run_ref(run) };
    to_return_value(exchange(|| call(run.ok_or(ErrorKind::Argument)?)))
}

/// Like `with_run`, for a call whose success tells nothing of other threads.
///
/// # Safety
/// `run` is NULL or live.
pub unsafe fn give_to_run(
    run: *mut synapsys_run,
    call: impl FnOnce(&Run) -> Result,
) -> synapsys_result {
    // SAFETY: the caller vouches for `run`.
    let run = unsafe { run_ref(run) };
    let outcome = catch_panic(|| call(run.ok_or(ErrorKind::Argument)?)).and_then(|outcome| outcome);
    tells_of_other_threads(outcome.is_err());
    to_return_value(outcome)
}

/// # Safety
/// `text` is NULL, or a NUL-terminated string that lives for `'a`.
pub unsafe fn optional_c_str<'a>(text: *const c_char) -> Option<&'a CStr> {
    if text.is_null() {
        return None;
    }
    // SAFETY: the caller vouches for a pointer that is not NULL.
    Some(unsafe { CStr::from_ptr(text) })
}

/// Refuses NULL and invalid UTF-8, with a message that calls the string `what`.
///
/// # Safety
/// `text` is NULL, or a NUL-terminated string that lives for `'a`.
pub unsafe fn required_str<'a>(text: *const c_char, what: &str) -> Result<&'a str> {
    // SAFETY: the caller vouches for `text`.
    let text = unsafe { optional_c_str(text) }
        .ok_or_else(|| ErrorKind::Argument.because(format!("{what} is NULL")))?;
    text.to_str().map_err(|_| ErrorKind::Argument.because(format!("{what} is not valid UTF-8")))
}

/// Copies the whole characters that fit, and a NUL.
///
/// # Safety
/// `to` is writable for `size` bytes.
pub unsafe fn copy_truncated(text: &str, to: *mut c_char, size: usize) {
    if size == 0 {
        return;
    }
    let mut length = text.len().min(size - 1);
    while !text.is_char_boundary(length) {
        length -= 1;
    }
    // SAFETY: `length` is below `size`, and within `text`, which is the library's own.
    unsafe {
        ptr::copy_nonoverlapping(text.as_ptr(), to.cast(), length);
        to.add(length).write(0);
    }
}

/// Copies what fits, and returns the length of the whole text, as `snprintf` does.
///
/// # Safety
/// `to` is NULL, or writable for `size` bytes.
pub unsafe fn copy_like_snprintf(text: &str, to: *mut c_char, size: usize) -> Result<usize> {
    if to.is_null() && size > 0 {
        return Err(ErrorKind::Argument.into());
    }
    // SAFETY: the caller vouches for a pointer that is not NULL, and nothing is written to one that is.
    unsafe { copy_truncated(text, to, size) };
    Ok(text.len())
}

/// Converts a timeout of the C API. `None` means no limit.
pub fn timeout(ms: i32) -> Result<Option<Duration>> {
    match u64::try_from(ms) {
        Ok(ms) => Ok(Some(Duration::from_millis(ms))),
        Err(_) if ms == SYNAPSYS_FOREVER => Ok(None),
        Err(_) => Err(ErrorKind::Argument.into()),
    }
}

/// Converts the timeout of a shutdown, which may also stand for the `shutdown-timeout` setting.
pub fn budget(ms: i32) -> Result<Budget> {
    match ms {
        SYNAPSYS_CONFIGURED_TIMEOUT => Ok(Budget::Configured),
        _ => Ok(timeout(ms)?.map_or(Budget::Unlimited, Budget::Of)),
    }
}

pub fn to_process_type(constant: synapsys_process_type) -> Result<ProcessType> {
    match constant {
        SYNAPSYS_ENDLESS => Ok(ProcessType::Endless),
        SYNAPSYS_PROGRESSIVE => Ok(ProcessType::Progressive),
        _ => Err(ErrorKind::Argument.because(format!(
            "unknown process type {constant}; use SYNAPSYS_ENDLESS or SYNAPSYS_PROGRESSIVE"
        ))),
    }
}

pub fn to_stream(constant: synapsys_stream) -> Result<Stream> {
    match constant {
        SYNAPSYS_STDOUT => Ok(Stream::Stdout),
        SYNAPSYS_STDERR => Ok(Stream::Stderr),
        _ => Err(ErrorKind::Argument.into()),
    }
}

pub fn to_level_constant(level: Level) -> i32 {
    match level {
        Level::Debug => SYNAPSYS_LOG_DEBUG,
        Level::Info => SYNAPSYS_LOG_INFO,
        Level::Warning => SYNAPSYS_LOG_WARNING,
        Level::Error | Level::Silent => SYNAPSYS_LOG_ERROR,
    }
}

pub fn to_level(constant: i32) -> Result<Level> {
    match constant {
        SYNAPSYS_LOG_DEBUG => Ok(Level::Debug),
        SYNAPSYS_LOG_INFO => Ok(Level::Info),
        SYNAPSYS_LOG_WARNING => Ok(Level::Warning),
        SYNAPSYS_LOG_ERROR => Ok(Level::Error),
        _ => Err(ErrorKind::Argument.into()),
    }
}

/// Binds a C function to its argument, or returns `None` for a NULL function.
///
/// # Safety
/// `function` may be called once with `user_data`, on any thread, for as long as the result lives.
pub unsafe fn to_hook(
    function: synapsys_hook_fn,
    user_data: *mut c_void,
) -> Option<Box<dyn FnOnce() + Send>> {
    let function = function?;
    // A raw pointer is not `Send`, so it travels as a number.
    let user_data = user_data as usize;
    // SAFETY: the caller vouches for the call.
    let call = move || unsafe { function(user_data as *mut c_void) };
    Some(Box::new(move || sanitizer::in_host(call)))
}
