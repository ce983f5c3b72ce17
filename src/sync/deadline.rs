//! The moment at which a wait gives up.

use std::time::{Duration, Instant};

/// When a wait gives up. `None` is never.
pub type Deadline = Option<Instant>;

pub fn after(timeout: Option<Duration>) -> Deadline {
    timeout.and_then(|timeout| Instant::now().checked_add(timeout))
}

pub fn has_passed(deadline: Deadline) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

pub fn earlier(a: Deadline, b: Deadline) -> Deadline {
    a.into_iter().chain(b).min()
}
