//! The exports about settings.

use std::ffi::{CString, c_char, c_void};
use std::ptr;

use synapsys::{ErrorKind as Kind, SETTINGS, SettingKind, Worker};

use crate::boundary::*;
use crate::types::*;

/// Each with a NUL after it.
static KEYS: [[u8; 32]; SETTINGS.len()] = {
    let (mut keys, mut index) = ([[0; 32]; SETTINGS.len()], 0);
    while index < SETTINGS.len() {
        let key = SETTINGS[index].key.as_bytes();
        assert!(key.len() < 32);
        keys[index].split_at_mut(key.len()).0.copy_from_slice(key);
        index += 1;
    }
    keys
};

/// Returns the key of a setting, counting from 0, or NULL past the last. The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_setting_key(index: usize) -> *const c_char {
    KEYS.get(index).map_or(ptr::null(), |key| key.as_ptr().cast())
}

/// Returns the `SYNAPSYS_SETTING_` constant of that setting, or ERR_ARGUMENT past the last. Take one
/// that you do not know for TEXT.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_setting_kind(index: usize) -> i32 {
    SETTINGS.get(index).map_or(SYNAPSYS_ERR_ARGUMENT, |setting| match setting.kind {
        SettingKind::Secret => SYNAPSYS_SETTING_SECRET,
        SettingKind::Boolean => SYNAPSYS_SETTING_BOOLEAN,
        SettingKind::Duration => SYNAPSYS_SETTING_DURATION,
        SettingKind::Number => SYNAPSYS_SETTING_NUMBER,
        _ => SYNAPSYS_SETTING_TEXT,
    })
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
            #[cfg(feature = "test-panic")]
            assert_ne!(key, "panic");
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
            let text = worker.config()?.get(utf8(key, "the setting's key")?)?;
            print_out(&text.unwrap_or_default(), value, size)
        })
    }
}

/// Reads the `SYNAPSYS_` variables now, and not at the start.
///
/// Returns OK, ERR_CONFIG for a malformed one (a missing setting is no error yet), or ERR_STATE
/// once the worker is started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_worker_fix_environment(
    worker: *mut synapsys_worker,
    error: *mut synapsys_error,
) -> synapsys_result {
    // SAFETY: the header's rules cover the handle and `error`.
    unsafe { explain(worker, error, Worker::fix_environment) }
}

/// Replaces the worker's settings with those of `other`, a fixed environment included. A worker
/// starts only once, so this is how a binding starts again.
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
            worker.copy_settings(other.cast::<Worker>().as_ref().ok_or(Kind::Argument)?)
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
            unsafe { function(level_constant(level), message.as_ptr(), user_data as *mut c_void) }
        }
    });
    let set =
        |worker: &Worker| logger.map_or_else(|| worker.remove_logger(), |it| worker.set_logger(it));
    // SAFETY: the header's rules cover the handle.
    unsafe { with_worker(worker, set) }
}
