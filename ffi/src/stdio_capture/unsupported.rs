//! Stands in for `glibc` on every other platform.

use std::ffi::c_char;

use synapsys::{ErrorKind, Result};

use crate::types::synapsys_stream;

pub fn redirect(
    _wants_copy: extern "C" fn() -> bool,
    _copy: unsafe extern "C" fn(synapsys_stream, *const c_char, usize),
) -> Result {
    Err(ErrorKind::Unsupported.into())
}

pub fn redirect_in_new_objects() {}
