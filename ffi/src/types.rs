//! The types and constants of the C API.

use std::ffi::{c_char, c_int, c_void};

/// A connection to Core, and the processes that Core controls through it.
pub struct synapsys_worker {
    _opaque: [u8; 0],
}

/// One execution of a process.
pub struct synapsys_run {
    _opaque: [u8; 0],
}

/// Why a call failed: NUL-terminated UTF-8, or empty after a success. The caller owns it.
#[repr(C)]
pub struct synapsys_error {
    pub message: [c_char; 512],
}

/// What `synapsys_worker_next_event` says has happened. The caller owns it.
#[repr(C)]
pub struct synapsys_event {
    /// A `SYNAPSYS_EVENT_` constant. Ignore a kind that you do not know.
    pub kind: i32,
    /// A `SYNAPSYS_LOG_` constant for LOG, a result for STARTED and FINISHED, and otherwise 0.
    pub level: i32,
    /// The process's name, the log message, why a start or a shutdown failed, or empty.
    pub text: [c_char; 1024],
}

/// `SYNAPSYS_OK`, `SYNAPSYS_TIMEOUT`, `SYNAPSYS_CLOSED`, or a negative `SYNAPSYS_ERR_` constant.
pub type synapsys_result = i32;
/// `SYNAPSYS_ENDLESS` or `SYNAPSYS_PROGRESSIVE`.
pub type synapsys_process_type = i32;
/// `SYNAPSYS_STDOUT` or `SYNAPSYS_STDERR`.
pub type synapsys_stream = i32;

/// The work of a library-run process. Returning 0 makes it `idle`, and anything else `failed`.
/// `run` is borrowed until the body, and any stop hook that it left in place, have returned.
pub type synapsys_body_fn =
    Option<unsafe extern "C" fn(run: *mut synapsys_run, user_data: *mut c_void) -> c_int>;
/// A stop hook, the release hook, or the function that destroys a process's `user_data`.
pub type synapsys_hook_fn = Option<unsafe extern "C" fn(user_data: *mut c_void)>;
/// Receives one of the library's messages, which is borrowed for the call and has no newline.
pub type synapsys_log_fn =
    Option<unsafe extern "C" fn(level: i32, message: *const c_char, user_data: *mut c_void)>;

/// Success.
pub const SYNAPSYS_OK: synapsys_result = 0;
/// The wait ended before anything happened.
pub const SYNAPSYS_TIMEOUT: synapsys_result = 1;
/// The worker is shutting down, or the run has been reported.
pub const SYNAPSYS_CLOSED: synapsys_result = 2;
/// A NULL, invalid UTF-8, an unknown constant, or a name that is blank, too long, repeated or unknown.
pub const SYNAPSYS_ERR_ARGUMENT: synapsys_result = -1;
/// A setting is unknown, malformed or missing, or names a file that cannot be used.
pub const SYNAPSYS_ERR_CONFIG: synapsys_result = -2;
/// The call is not allowed at this point in the life of the worker or the run.
pub const SYNAPSYS_ERR_STATE: synapsys_result = -3;
/// Core did not pass the health check of `fail-fast`, or did not take the report of a crash.
pub const SYNAPSYS_ERR_UNREACHABLE: synapsys_result = -4;
/// The worker already has 30,000 processes.
pub const SYNAPSYS_ERR_LIMIT: synapsys_result = -5;
/// The worker was started by the parent of this forked process.
pub const SYNAPSYS_ERR_FORKED: synapsys_result = -6;
/// The system refused a thread or a descriptor.
pub const SYNAPSYS_ERR_SYSTEM: synapsys_result = -7;
/// A bug in the library.
pub const SYNAPSYS_ERR_INTERNAL: synapsys_result = -8;
/// The call has no meaning on this platform: a descriptor on Windows, or a HANDLE elsewhere.
pub const SYNAPSYS_ERR_UNSUPPORTED: synapsys_result = -9;

/// A process that runs until it is told to stop.
pub const SYNAPSYS_ENDLESS: synapsys_process_type = 1;
/// A process that finishes by itself, and can be cancelled.
pub const SYNAPSYS_PROGRESSIVE: synapsys_process_type = 2;

/// Output that Core shows as `info`.
pub const SYNAPSYS_STDOUT: synapsys_stream = 1;
/// Output that Core shows as `error`.
pub const SYNAPSYS_STDERR: synapsys_stream = 2;

/// Nobody has asked the run to stop.
pub const SYNAPSYS_STOP_NONE: i32 = 0;
/// An operator stopped the run, through Core.
pub const SYNAPSYS_STOP_OPERATOR: i32 = 1;
/// The worker's shutdown stopped the run.
pub const SYNAPSYS_STOP_SHUTDOWN: i32 = 2;
/// This program stopped the run, with `synapsys_run_request_stop`, or another worker took this one's place.
pub const SYNAPSYS_STOP_HOST: i32 = 3;

/// A rehearsal has ended well.
pub const SYNAPSYS_STATE_IDLE: i32 = 1;
/// A rehearsal is running.
pub const SYNAPSYS_STATE_RUNNING: i32 = 2;
/// A rehearsal has been asked to stop, and has not ended.
pub const SYNAPSYS_STATE_STOPPING: i32 = 3;
/// A rehearsal has failed.
pub const SYNAPSYS_STATE_FAILED: i32 = 4;

/// A start of a host-run process is on offer. Confirm it with `synapsys_worker_accept`.
pub const SYNAPSYS_EVENT_START: i32 = 1;
/// A host-run process was asked to stop. Confirm it with `synapsys_run_should_stop`.
pub const SYNAPSYS_EVENT_STOP: i32 = 2;
/// A shutdown was requested. This event comes once.
pub const SYNAPSYS_EVENT_SHUTDOWN: i32 = 3;
/// A message of the library, when `log-target` is `events`.
pub const SYNAPSYS_EVENT_LOG: i32 = 4;
/// The outcome of `synapsys_worker_begin_start`: `level` is what `synapsys_worker_start` returns.
pub const SYNAPSYS_EVENT_STARTED: i32 = 5;
/// The shutdown is done: `level` is OK, or TIMEOUT if runs remain. This event comes once.
pub const SYNAPSYS_EVENT_FINISHED: i32 = 6;
/// Messages wait for `synapsys_worker_next_message`. It comes again once that has taken them all.
pub const SYNAPSYS_EVENT_MESSAGES: i32 = 7;
/// The work of this process may begin. It comes only after `synapsys_run_wait_to_begin` gave TIMEOUT.
pub const SYNAPSYS_EVENT_BEGIN: i32 = 8;

/// A setting that is any text, such as a path or one of a few words.
pub const SYNAPSYS_SETTING_TEXT: i32 = 1;
/// A setting that cannot be read back.
pub const SYNAPSYS_SETTING_SECRET: i32 = 2;
/// A setting that is read back as "true" or "false".
pub const SYNAPSYS_SETTING_BOOLEAN: i32 = 3;
/// A setting that is a number with a unit, and is read back as in "5000ms".
pub const SYNAPSYS_SETTING_DURATION: i32 = 4;
/// A setting that is a whole number.
pub const SYNAPSYS_SETTING_NUMBER: i32 = 5;

/// The level for details, such as each repeat of a failure.
pub const SYNAPSYS_LOG_DEBUG: i32 = 1;
/// The level for the summary of settings, each start and stop, and Core being reachable again.
pub const SYNAPSYS_LOG_INFO: i32 = 2;
/// The level for an unreachable Core, and for anything else that needs attention.
pub const SYNAPSYS_LOG_WARNING: i32 = 3;
/// The level for a failure of a run, or of the library.
pub const SYNAPSYS_LOG_ERROR: i32 = 4;

/// As a timeout: no limit.
pub const SYNAPSYS_FOREVER: i32 = -1;
/// As the timeout of a shutdown: the `shutdown-timeout` setting.
pub const SYNAPSYS_CONFIGURED_TIMEOUT: i32 = -2;
