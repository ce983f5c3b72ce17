//! Sleeping until a word changes. Waking is async-signal-safe, and a wait may end early.

pub use std::sync::atomic::AtomicU32 as Word;

pub use imp::{wait, wake_all};

#[cfg(all(target_os = "linux", not(feature = "posix-only")))]
mod imp {
    use std::sync::atomic::AtomicU32;
    use std::time::Instant;

    use rustix::thread::futex::{self, Flags};

    use crate::sys::unix::pipe::time_until;

    pub fn wait(word: &AtomicU32, expected: u32, deadline: Option<Instant>) {
        let _ = futex::wait(word, Flags::PRIVATE, expected, deadline.map(time_until).as_ref());
    }

    pub fn wake_all(word: &AtomicU32) {
        let _ = futex::wake(word, Flags::PRIVATE, i32::MAX as u32);
    }
}

/// POSIX has no broadcast that a signal handler may make, so waiters look again every few ms.
#[cfg(not(all(target_os = "linux", not(feature = "posix-only"))))]
mod imp {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    use std::time::{Duration, Instant};

    const SLICE: Duration = Duration::from_millis(10);

    pub fn wait(word: &AtomicU32, expected: u32, deadline: Option<Instant>) {
        if word.load(SeqCst) == expected {
            let left = deadline.map_or(SLICE, |at| at.saturating_duration_since(Instant::now()));
            std::thread::sleep(left.min(SLICE));
        }
    }

    pub fn wake_all(_: &AtomicU32) {}
}
