//! Catches panics, and turns them into text.
//!
//! A panic must not unwind into the host, or end one of the library's threads unnoticed. Catching
//! it is not enough, because Rust's default hook first writes to stderr, which may be blocked. So
//! a hook of ours keeps the text in a thread-local, and [`catch`] returns it as an error.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::{Kind, Result};
use crate::sys::fork::{self, Gate};

thread_local! {
    /// This is true while the thread is inside [`catch`].
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    /// The hook leaves the panic's message and location here. The payload has no location.
    static PANIC_TEXT: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Keeps the panics that [`catch`] catches, and the heartbeat's, off stderr, which may be blocked.
/// Other panics still go to the hook that was in place.
pub fn install_quiet_hook() {
    static INSTALLED: Once = Once::new();
    // A child that was forked in the middle of `call_once` would wait for it for ever.
    fork::watch();
    let _gate = Gate::hold();
    INSTALLED.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if IS_CATCHING.get() {
                // The thread-local is gone if the thread is already running its destructors.
                let _ = PANIC_TEXT.try_with(|text| text.replace(Some(info.to_string())));
            } else {
                previous_hook(info);
            }
        }));
    });
}

/// Whether this thread is inside [`catch`], where it may hold the library's locks.
pub fn is_catching() -> bool {
    IS_CATCHING.get()
}

/// Runs `work`, and makes a panic in it an error of the kind `Internal`.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T> {
    let was_catching = IS_CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    result.map_err(|payload| {
        let text = match PANIC_TEXT.try_with(RefCell::take) {
            Ok(Some(text)) => text,
            _ => describe_payload(&*payload),
        };
        Kind::Internal.because(format!("internal error, please report it: {text}"))
    })
}

/// Runs the host's own code, such as a body or a logger, and returns a panic in it as text. Such a
/// panic is no bug of the library, so the text does not ask for a report.
pub fn catch_hosts<T>(work: impl FnOnce() -> T) -> std::result::Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| describe_payload(&*payload))
}

fn describe_payload(payload: &(dyn Any + Send)) -> String {
    if let Some(text) = payload.downcast_ref::<String>() {
        format!("panicked: {text}")
    } else if let Some(text) = payload.downcast_ref::<&str>() {
        format!("panicked: {text}")
    } else {
        "panicked".into()
    }
}
