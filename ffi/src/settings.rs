//! The exports that list, set and read a worker's settings.

use std::ffi::{CString, c_char, c_void};
use std::ptr;

use once_cell::race::OnceBox;
use synapsys::embed::sanitizer;
use synapsys::{ErrorKind, SETTINGS, SettingKind, Worker};

use crate::boundary::*;
use crate::types::*;

/// The keys of `SETTINGS` as C strings. This kind of cell never blocks, so a forked child cannot
/// inherit it half made.
static KEYS: OnceBox<Vec<CString>> = OnceBox::new();

/// Returns the key of a setting, counting from 0, or NULL past the last. The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_setting_key(index: usize) -> *const c_char {
    let keys = KEYS.get_or_init(|| {
        let keys = SETTINGS.iter().map(|setting| CString::new(setting.key).unwrap_or_default());
        Box::new(keys.collect())
    });
    keys.get(index).map_or(ptr::null(), |key| key.as_ptr())
}

/// Returns the `SYNAPSYS_SETTING_` constant of the setting at `index`, or ERR_ARGUMENT past the last.
/// Treat a constant that you do not know as TEXT.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_setting_kind(index: usize) -> i32 {
    let Some(setting) = SETTINGS.get(index) else { return SYNAPSYS_ERR_ARGUMENT };
    match setting.kind {
        SettingKind::Secret => SYNAPSYS_SETTING_SECRET,
        SettingKind::Boolean => SYNAPSYS_SETTING_BOOLEAN,
        SettingKind::Duration => SYNAPSYS_SETTING_DURATION,
        SettingKind::Number => SYNAPSYS_SETTING_NUMBER,
        _ => SYNAPSYS_SETTING_TEXT,
    }
}

/// Sets one setting, such as "core-url", which then beats its environment variable. The value is
/// trimmed, and an empty one undoes an earlier call.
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
        with_worker_and_error(worker, error, |worker| {
            let key = required_str(key, "the setting's key")?;
            #[cfg(feature = "test-panic")]
            assert_ne!(key, "panic");
            worker.set(key, required_str(value, &format!("the value of {key:.32}"))?)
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
    unsafe { with_worker_and_error(worker, error, Worker::check_settings) }
}

/// Writes the value of a setting that is in force, or that a start would use. One that is unset or
/// secret is empty.
///
/// Like `snprintf`, writes at most `size` bytes, NUL included, and returns the length of the whole
/// text; or ERR_CONFIG for an unknown key. `value` may be NULL if `size` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_get(
    worker: *mut synapsys_worker,
    key: *const c_char,
    value: *mut c_char,
    size: usize,
) -> i64 {
    // SAFETY: the header's rules cover the handle, the string and the buffer.
    unsafe {
        with_worker(worker, |worker| {
            let text = worker.config()?.get(required_str(key, "the setting's key")?)?;
            copy_like_snprintf(&text.unwrap_or_default(), value, size)
        })
    }
}

/// Reads the `SYNAPSYS_` variables now and keeps their values, so that the start does not read them.
///
/// Returns OK, ERR_CONFIG for a malformed one (a missing setting is no error yet), or ERR_STATE
/// once the worker is started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_fix_environment(
    worker: *mut synapsys_worker,
    error: *mut synapsys_error,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and `error`.
    unsafe { with_worker_and_error(worker, error, Worker::fix_environment) }
}

/// Replaces the worker's settings with those of `other`, including any variables that
/// `synapsys_worker_fix_environment` has read. A worker starts only once, so this is how a binding
/// starts again.
///
/// Returns OK, or ERR_STATE once the worker is started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_copy_settings(
    worker: *mut synapsys_worker,
    other: *mut synapsys_worker,
) -> synapsys_result {
    // SAFETY: the header's rules cover both handles, each of which points at a `Worker`.
    unsafe {
        with_worker(worker, |worker| {
            worker.copy_settings(other.cast::<Worker>().as_ref().ok_or(ErrorKind::Argument)?)
        })
    }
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
    let logger = logger.map(|function| {
        move |level, message: &str| {
            let message = CString::new(message).unwrap_or_default();
            // SAFETY: the host gave this function for this call, and `message` outlives it.
            sanitizer::in_host(|| unsafe {
                function(to_level_constant(level), message.as_ptr(), user_data as *mut c_void)
            })
        }
    });
    let set = |worker: &Worker| match logger {
        Some(logger) => worker.set_logger(logger),
        None => worker.remove_logger(),
    };
    // SAFETY: the header's rules cover the handle.
    unsafe { with_worker(worker, set) }
}
