//! Turns a panic into text.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::{Kind, Result};
use crate::sys::fork::{self, Gate};

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static CAUGHT: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Keeps the panics that [`catch`] catches, and the heartbeat's, off stderr, which may be blocked.
/// Other panics still go to the hook that was in place.
pub fn install_quiet_hook() {
    static INSTALLED: Once = Once::new();
    fork::watch();
    let _gate = Gate::hold();
    INSTALLED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if CATCHING.get() {
                let _ = CAUGHT.try_with(|caught| caught.replace(Some(info.to_string())));
            } else {
                previous(info);
            }
        }));
    });
}

/// Runs `work`, and makes a panic in it an error of the kind `Internal`.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T> {
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.map_err(|payload| {
        let detail = CAUGHT.try_with(RefCell::take).ok().flatten();
        let detail = detail.unwrap_or_else(|| describe(&*payload));
        Kind::Internal.because(format!("internal error, please report it: {detail}"))
    })
}

/// For the host's own code, whose panic is no bug of ours.
pub fn catch_hosts<T>(work: impl FnOnce() -> T) -> std::result::Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| describe(&*payload))
}

fn describe(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    match text.or_else(|| payload.downcast_ref::<&str>().copied()) {
        Some(text) => format!("panicked: {text}"),
        None => "panicked".into(),
    }
}
