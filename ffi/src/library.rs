//! The exports that describe the library itself: its version, and its result codes.

use std::ffi::c_char;

use crate::types::*;

/// Returns the version of the library that is loaded, as "MAJOR.MINOR.PATCH". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Returns a few words for any result, known or not. The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_result_text(result: synapsys_result) -> *const c_char {
    let text = match result {
        SYNAPSYS_OK => c"success",
        SYNAPSYS_TIMEOUT => c"timed out",
        SYNAPSYS_CLOSED => c"closed",
        SYNAPSYS_ERR_ARGUMENT => c"invalid argument",
        SYNAPSYS_ERR_CONFIG => c"invalid or missing setting",
        SYNAPSYS_ERR_STATE => c"not allowed in this state",
        SYNAPSYS_ERR_UNREACHABLE => c"Core is unreachable",
        SYNAPSYS_ERR_LIMIT => c"limit reached",
        SYNAPSYS_ERR_FORKED => c"the worker was started before a fork",
        SYNAPSYS_ERR_SYSTEM => c"the system refused a thread or a descriptor",
        SYNAPSYS_ERR_INTERNAL => c"internal error",
        SYNAPSYS_ERR_UNSUPPORTED => c"not supported on this platform",
        _ => c"unknown result",
    };
    text.as_ptr()
}
