//! Turns a panic into text, quietly.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static CAUGHT: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Rust's own hook writes to stderr, which may be blocked. Panics elsewhere still go to it.
pub fn install_quiet_hook() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if CATCHING.get() {
                let _ = CAUGHT.try_with(|caught| caught.replace(info.to_string()));
            } else {
                previous(info);
            }
        }));
    });
}

pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.map_err(|_| {
        let detail = CAUGHT.try_with(RefCell::take).unwrap_or_default();
        format!("internal error, please report it: {detail}")
    })
}
