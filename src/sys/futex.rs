//! Sleeping until a word changes. Waking is async-signal-safe, and a wait may end early.

pub use imp::{wait, wake_all};

#[cfg(all(target_os = "linux", not(feature = "posix-only")))]
mod imp {
    use std::ptr;
    use std::sync::atomic::AtomicU32;
    use std::time::{Duration, Instant};

    /// Short enough for a 32-bit `time_t`.
    const LONGEST_SLEEP: Duration = Duration::from_secs(i32::MAX as u64);

    pub fn wait(word: &AtomicU32, expected: u32, deadline: Option<Instant>) {
        let timeout = deadline.map(|deadline| {
            let left = deadline.saturating_duration_since(Instant::now()).min(LONGEST_SLEEP);
            libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos() as _ }
        });
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word and the timeout outlive the call, which only reads them.
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, timeout) };
    }

    pub fn wake_all(word: &AtomicU32) {
        let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the kernel uses the address only to find the waiters.
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, i32::MAX) };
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
