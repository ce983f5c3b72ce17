//! Windows has no signal mask, from which a crash handler could be told.

/// Holds nothing.
#[derive(Clone, Copy)]
pub struct BlockedSignals;

impl BlockedSignals {
    /// As on a thread that blocks none.
    pub const NONE: Self = Self;

    /// As they are now.
    pub fn of_this_thread() -> Self {
        Self
    }

    /// It is always false.
    pub fn has_entered_crash_handler(self) -> bool {
        false
    }
}
