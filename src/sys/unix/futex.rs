//! Sleeping until a word changes. Waking is async-signal-safe, and a wait may end early.

pub use std::sync::atomic::AtomicU32 as Word;

use std::time::Instant;

use crate::sys::sanitizer;

pub use imp::wake_all;

pub fn wait(word: &Word, expected: u32, deadline: Option<Instant>) {
    let limit = sanitizer::longest_sleep().map(|longest| Instant::now() + longest);
    imp::wait(word, expected, deadline.into_iter().chain(limit).min());
}

#[cfg(all(target_os = "linux", not(feature = "posix-only")))]
mod imp {
    use std::sync::atomic::AtomicU32;
    use std::time::Instant;

    use rustix::thread::futex::{self, Flags, Timespec};

    pub fn wait(word: &AtomicU32, expected: u32, deadline: Option<Instant>) {
        let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        let _ = futex::wait(word, Flags::PRIVATE, expected, timeout.as_ref());
    }

    pub fn wake_all(word: &AtomicU32) {
        let _ = futex::wake(word, Flags::PRIVATE, i32::MAX as u32);
    }
}

/// These calls came with macOS 14.4.
#[cfg(all(target_vendor = "apple", not(feature = "posix-only")))]
mod imp {
    use std::sync::atomic::AtomicU32;
    use std::time::{Duration, Instant};

    const SIZE: usize = size_of::<u32>();

    pub fn wait(word: &AtomicU32, expected: u32, deadline: Option<Instant>) {
        const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
        let left = deadline.map_or(MAX_TIMEOUT, |at| at.saturating_duration_since(Instant::now()));
        // The call refuses a timeout of 0.
        let nanoseconds = left.min(MAX_TIMEOUT).as_nanos().max(1) as u64;
        // SAFETY: the address is that of a live, aligned word of that size.
        unsafe {
            libc::os_sync_wait_on_address_with_timeout(
                word.as_ptr().cast(),
                expected.into(),
                SIZE,
                libc::OS_SYNC_WAIT_ON_ADDRESS_NONE,
                libc::OS_CLOCK_MACH_ABSOLUTE_TIME,
                nanoseconds,
            )
        };
    }

    pub fn wake_all(word: &AtomicU32) {
        let flags = libc::OS_SYNC_WAKE_BY_ADDRESS_NONE;
        // SAFETY: the address is that of a live, aligned word of that size.
        unsafe { libc::os_sync_wake_by_address_all(word.as_ptr().cast(), SIZE, flags) };
    }
}

/// POSIX has no broadcast that a signal handler may make, so waiters look again every few ms.
#[cfg(any(feature = "posix-only", not(any(target_os = "linux", target_vendor = "apple"))))]
mod imp {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
    use std::time::{Duration, Instant};

    const POLL_INTERVAL: Duration = Duration::from_millis(10);

    pub fn wait(word: &AtomicU32, expected: u32, deadline: Option<Instant>) {
        if word.load(SeqCst) == expected {
            let left =
                deadline.map_or(POLL_INTERVAL, |at| at.saturating_duration_since(Instant::now()));
            std::thread::sleep(left.min(POLL_INTERVAL));
        }
    }

    pub fn wake_all(_: &AtomicU32) {}
}
