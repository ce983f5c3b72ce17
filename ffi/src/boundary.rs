//! What every export needs, written once: NULL checks, conversions and the panic guard.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::time::Duration;

use synapsys::{Budget, ErrorKind as Kind, Level, ProcessType, Result, Run, Stream, Worker, embed};

use crate::types::*;

/// A value that shares its return slot with the negative result codes.
pub trait Returned {
    type C: From<synapsys_result>;
    fn into_c(self) -> Self::C;
}

impl Returned for () {
    type C = synapsys_result;
    fn into_c(self) -> Self::C {
        SYNAPSYS_OK
    }
}

impl Returned for i32 {
    type C = i32;
    fn into_c(self) -> i32 {
        self
    }
}

impl Returned for usize {
    type C = i64;
    fn into_c(self) -> i64 {
        self as i64
    }
}

pub fn code(kind: Kind) -> synapsys_result {
    match kind {
        Kind::Timeout => SYNAPSYS_TIMEOUT,
        Kind::Closed => SYNAPSYS_CLOSED,
        Kind::Argument => SYNAPSYS_ERR_ARGUMENT,
        Kind::Config => SYNAPSYS_ERR_CONFIG,
        Kind::State => SYNAPSYS_ERR_STATE,
        Kind::Unreachable => SYNAPSYS_ERR_UNREACHABLE,
        Kind::Limit => SYNAPSYS_ERR_LIMIT,
        Kind::Forked => SYNAPSYS_ERR_FORKED,
        Kind::System => SYNAPSYS_ERR_SYSTEM,
        Kind::Unsupported => SYNAPSYS_ERR_UNSUPPORTED,
        _ => SYNAPSYS_ERR_INTERNAL,
    }
}

fn guard<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    embed::catch(call).and_then(|outcome| outcome)
}

fn finish<T: Returned>(outcome: Result<T>) -> T::C {
    outcome.map_or_else(|error| code(error.kind()).into(), T::into_c)
}

/// # Safety
/// `worker` is NULL or live, and `error` is NULL or writable.
pub unsafe fn explain<T: Returned>(
    worker: *mut synapsys_worker,
    error: *mut synapsys_error,
    call: impl FnOnce(&Worker) -> Result<T>,
) -> T::C {
    // SAFETY: a handle points at a `Worker`, and the caller vouches that this one is live.
    let worker = unsafe { worker.cast::<Worker>().as_ref() };
    let outcome =
        guard(|| call(worker.ok_or_else(|| Kind::Argument.because("the worker is NULL"))?));
    if !error.is_null() {
        let message = outcome.as_ref().err().map(|error| embed::one_line(&error.to_string()));
        // SAFETY: the caller vouches for `error`, which is nothing but its array.
        unsafe {
            copy_out(&message.unwrap_or_default(), error.cast(), size_of::<synapsys_error>())
        };
    }
    finish(outcome)
}

/// # Safety
/// `worker` is NULL or live.
pub unsafe fn with_worker<T: Returned>(
    worker: *mut synapsys_worker,
    call: impl FnOnce(&Worker) -> Result<T>,
) -> T::C {
    // SAFETY: the caller vouches for `worker`, and NULL is always a valid `error`.
    unsafe { explain(worker, ptr::null_mut(), call) }
}

/// # Safety
/// `run` is NULL, or live for `'a`.
pub unsafe fn run_ref<'a>(run: *const synapsys_run) -> Option<&'a Run> {
    // SAFETY: a handle points at a `Run`, and the caller vouches that this one is live.
    unsafe { run.cast::<Run>().as_ref() }
}

/// # Safety
/// `run` is NULL or live.
pub unsafe fn with_run<T: Returned>(
    run: *mut synapsys_run,
    call: impl FnOnce(&Run) -> Result<T>,
) -> T::C {
    // SAFETY: the caller vouches for `run`.
    let run = unsafe { run_ref(run) };
    finish(guard(|| call(run.ok_or(Kind::Argument)?)))
}

/// # Safety
/// `text` is NULL, or a NUL-terminated string that lives for `'a`.
pub unsafe fn c_str<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller vouches for a pointer that is not NULL.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// # Safety
/// As for `c_str`.
pub unsafe fn utf8<'a>(text: *const c_char, what: &str) -> Result<&'a str> {
    // SAFETY: the caller vouches for `text`.
    let text =
        unsafe { c_str(text) }.ok_or_else(|| Kind::Argument.because(format!("{what} is NULL")))?;
    text.to_str().map_err(|_| Kind::Argument.because(format!("{what} is not valid UTF-8")))
}

/// Copies the whole characters that fit, and a NUL.
///
/// # Safety
/// `to` is writable for `size` bytes.
pub unsafe fn copy_out(text: &str, to: *mut c_char, size: usize) {
    if let Some(length) = (0..size.min(text.len() + 1)).rfind(|&at| text.is_char_boundary(at)) {
        // SAFETY: `length` is below `size`, and within `text`, which is the library's own.
        unsafe {
            ptr::copy_nonoverlapping(text.as_ptr(), to.cast(), length);
            to.add(length).write(0);
        }
    }
}

/// Like `snprintf`.
///
/// # Safety
/// `to` is NULL, or writable for `size` bytes.
pub unsafe fn print_out(text: &str, to: *mut c_char, size: usize) -> Result<usize> {
    if to.is_null() && size > 0 {
        return Err(Kind::Argument.into());
    }
    // SAFETY: the caller vouches for a pointer that is not NULL, and nothing is written to one that is.
    unsafe { copy_out(text, to, size) };
    Ok(text.len())
}

pub fn timeout(ms: i32) -> Result<Option<Duration>> {
    match u64::try_from(ms) {
        Ok(ms) => Ok(Some(Duration::from_millis(ms))),
        Err(_) if ms == SYNAPSYS_FOREVER => Ok(None),
        Err(_) => Err(Kind::Argument.into()),
    }
}

pub fn budget(ms: i32) -> Result<Budget> {
    match ms {
        SYNAPSYS_CONFIGURED_TIMEOUT => Ok(Budget::Configured),
        _ => Ok(timeout(ms)?.map_or(Budget::Unlimited, Budget::Of)),
    }
}

pub fn process_type(constant: synapsys_process_type) -> Result<ProcessType> {
    match constant {
        SYNAPSYS_ENDLESS => Ok(ProcessType::Endless),
        SYNAPSYS_PROGRESSIVE => Ok(ProcessType::Progressive),
        _ => Err(Kind::Argument.because(format!(
            "unknown process type {constant}; use SYNAPSYS_ENDLESS or SYNAPSYS_PROGRESSIVE"
        ))),
    }
}

pub fn to_stream(constant: synapsys_stream) -> Result<Stream> {
    match constant {
        SYNAPSYS_STDOUT => Ok(Stream::Stdout),
        SYNAPSYS_STDERR => Ok(Stream::Stderr),
        _ => Err(Kind::Argument.into()),
    }
}

pub fn level_constant(level: Level) -> i32 {
    match level {
        Level::Debug => SYNAPSYS_LOG_DEBUG,
        Level::Info => SYNAPSYS_LOG_INFO,
        Level::Warning => SYNAPSYS_LOG_WARNING,
        Level::Error | Level::Silent => SYNAPSYS_LOG_ERROR,
    }
}

pub fn to_level(constant: i32) -> Result<Level> {
    let levels = [Level::Debug, Level::Info, Level::Warning, Level::Error];
    levels.into_iter().find(|&level| level_constant(level) == constant).ok_or(Kind::Argument.into())
}

/// # Safety
/// `function` may be called with `user_data` on any thread, until the worker is released.
pub unsafe fn to_hook(
    function: synapsys_hook_fn,
    user_data: *mut c_void,
) -> Option<Box<dyn FnOnce() + Send>> {
    let (function, user_data) = (function?, user_data as usize);
    // SAFETY: the caller vouches for the call.
    Some(Box::new(move || unsafe { function(user_data as *mut c_void) }))
}
