//! The kernel's manual-reset event.

use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle, RawHandle};
use std::{io, ptr};

use windows_sys::Win32::System::Threading::{CreateEventW, ResetEvent, SetEvent};

/// An unnamed event, which no child process inherits.
pub struct Event(OwnedHandle);

impl Event {
    pub fn new() -> io::Result<Self> {
        // SAFETY: it takes no attributes and no name, and returns a new handle or NULL.
        let made =
            unsafe { HandleOrNull::from_raw_handle(CreateEventW(ptr::null(), 1, 0, ptr::null())) };
        made.try_into().map(Self).map_err(|_| io::Error::last_os_error())
    }

    pub fn handle(&self) -> RawHandle {
        self.0.as_raw_handle()
    }

    pub fn set(&self) {
        // SAFETY: the handle is open.
        unsafe { SetEvent(self.handle()) };
    }

    pub fn reset(&self) {
        // SAFETY: the handle is open.
        unsafe { ResetEvent(self.handle()) };
    }
}
