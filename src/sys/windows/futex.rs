//! Sleeping until a word changes. A wait may end early.

pub use std::sync::atomic::AtomicU32 as Word;
use std::time::Instant;

use windows_sys::Win32::System::Threading::{INFINITE, WaitOnAddress, WakeByAddressAll};

pub fn wait(word: &Word, expected: u32, deadline: Option<Instant>) {
    let ms = deadline.map_or(INFINITE, |deadline| {
        let left = deadline.saturating_duration_since(Instant::now());
        left.as_nanos().div_ceil(1_000_000).min(u128::from(INFINITE - 1)) as u32
    });
    let expected = std::ptr::from_ref(&expected);
    // SAFETY: both point at live words of that size.
    unsafe { WaitOnAddress(word.as_ptr().cast(), expected.cast(), size_of::<u32>(), ms) };
}

pub fn wake_all(word: &Word) {
    // SAFETY: the address is only a key.
    unsafe { WakeByAddressAll(word.as_ptr().cast()) };
}
