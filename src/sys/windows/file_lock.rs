//! An exclusive lock on a file's first byte.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{LockFile, UnlockFile};

pub struct FileLock(File);

impl FileLock {
    pub fn open(path: &Path) -> io::Result<Self> {
        // A handle that may only append cannot lock.
        File::options().create(true).truncate(false).write(true).open(path).map(Self)
    }

    pub fn try_lock(&self) -> io::Result<bool> {
        // SAFETY: the handle is open, and the rest are numbers.
        if unsafe { LockFile(self.0.as_raw_handle(), 0, 0, 1, 0) } != 0 {
            return Ok(true);
        }
        let error = io::Error::last_os_error();
        let is_taken = error.raw_os_error() == Some(ERROR_LOCK_VIOLATION as i32);
        if is_taken { Ok(false) } else { Err(error) }
    }

    pub fn unlock(&self) {
        // SAFETY: the handle is open, and the rest are numbers.
        unsafe { UnlockFile(self.0.as_raw_handle(), 0, 0, 1, 0) };
    }

    /// Returns whether `path` still names the file that was opened.
    pub fn is_at(&self, path: &Path) -> bool {
        super::host::is_same_file(&self.0, path)
    }
}

impl Drop for FileLock {
    /// Closing the file would release it too, but not at once.
    fn drop(&mut self) {
        self.unlock();
    }
}
