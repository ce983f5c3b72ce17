//! A descriptor that can be made readable from anywhere, a signal handler included.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::io::FdFlags;

use super::pipe;

/// What an event loop waits on: a descriptor to poll, and never to read or close.
pub type Pollable = RawFd;

const NONE: RawFd = -1;

/// The device and inode behind a descriptor. They tell whether its number has been reused.
type FileId = (u64, u64);

/// A pipe, opened on first use. Both ends stay open together, so raising it never raises SIGPIPE.
pub struct Flag {
    reader: AtomicFd,
    writer: AtomicFd,
    /// The ids of the reader and the writer. It is `None` until the pipe is open.
    file_ids: Mutex<Option<[Option<FileId>; 2]>>,
}

impl Default for Flag {
    fn default() -> Self {
        Self {
            reader: AtomicFd(NONE.into()),
            writer: AtomicFd(NONE.into()),
            file_ids: Mutex::default(),
        }
    }
}

impl Flag {
    /// Returns the descriptor to poll. The first call finds the flag lowered, even after a `raise`.
    pub fn open(&self) -> io::Result<Pollable> {
        let mut file_ids = self.file_ids();
        if file_ids.is_none() {
            let (reader, writer) = pipe::open()?;
            rustix::io::ioctl_fionbio(&writer, true)?;
            self.reader.0.store(reader.into_raw_fd(), SeqCst);
            self.writer.0.store(writer.into_raw_fd(), SeqCst);
            *file_ids = Some([self.reader.file_id(), self.writer.file_id()]);
        }
        Ok(self.reader.0.load(SeqCst))
    }

    /// Returns a second descriptor for the reading end, for a reader that must own one.
    pub(super) fn duplicate(&self) -> io::Result<OwnedFd> {
        self.open()?;
        self.reader.get().ok_or(io::ErrorKind::NotFound)?.try_clone_to_owned()
    }

    pub fn raise(&self) {
        if let Some(writer) = self.writer.get() {
            // The write fails if the pipe is full, but then it is readable already.
            let _ = rustix::io::write(writer, &[1]);
        }
    }

    pub fn lower(&self) {
        let Some(reader) = self.reader.get() else { return };
        let mut bytes = [0_u8; 256];
        // A read that does not fill the buffer has emptied the pipe.
        while rustix::io::read(reader, &mut bytes) == Ok(256) {}
    }

    /// Gives a forked child a new, empty pipe under the number that the parent's had.
    /// A number that the child has since closed or reused, as daemons do, is left alone.
    pub fn leave_parent(&self) {
        let Some([reader_id, writer_id]) = self.file_ids().take() else { return };
        drop(self.writer.take_if_same_file(writer_id));
        if let Some(mut number) = self.reader.take_if_same_file(reader_id)
            && self.open().is_ok()
            && let Some(fresh) = self.reader.take()
        {
            let _ = rustix::io::dup2(&fresh, &mut number);
            let _ = rustix::io::fcntl_setfd(number.as_fd(), FdFlags::CLOEXEC);
            self.reader.0.store(number.into_raw_fd(), SeqCst);
        }
    }

    fn file_ids(&self) -> MutexGuard<'_, Option<[Option<FileId>; 2]>> {
        self.file_ids.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An owned descriptor, or none, that a signal handler can read.
struct AtomicFd(AtomicI32);

impl AtomicFd {
    fn get(&self) -> Option<BorrowedFd<'_>> {
        let fd = self.0.load(SeqCst);
        // SAFETY: it is closed only on drop, or by `leave_parent` before any other use in a child.
        (fd != NONE).then(|| unsafe { BorrowedFd::borrow_raw(fd) })
    }

    fn take(&self) -> Option<OwnedFd> {
        let fd = self.0.swap(NONE, SeqCst);
        // SAFETY: the number was ours, and the swap has forgotten it.
        (fd != NONE).then(|| unsafe { OwnedFd::from_raw_fd(fd) })
    }

    fn take_if_same_file(&self, file_id: Option<FileId>) -> Option<OwnedFd> {
        if self.file_id() != file_id {
            self.0.store(NONE, SeqCst);
        }
        self.take()
    }

    fn file_id(&self) -> Option<FileId> {
        let status = rustix::fs::fstat(self.get()?).ok()?;
        Some((status.st_dev as _, status.st_ino as _))
    }
}

impl Drop for AtomicFd {
    fn drop(&mut self) {
        self.take();
    }
}
