//! A descriptor that can be made readable from anywhere, a signal handler included.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::io::FdFlags;

use super::{Pollable, pipe};

const NONE: RawFd = -1;

type Identities = [Option<(u64, u64)>; 2];

/// A pipe, opened on first use. Both ends stay open together, so raising it never raises SIGPIPE.
pub struct Flag {
    reader: End,
    writer: End,
    /// Of the reader and the writer, once open.
    identities: Mutex<Option<Identities>>,
}

impl Default for Flag {
    fn default() -> Self {
        Self { reader: End(NONE.into()), writer: End(NONE.into()), identities: Mutex::default() }
    }
}

impl Flag {
    /// It is low when it is first opened, even if it was raised before.
    pub fn open(&self) -> io::Result<Pollable> {
        let mut identities = self.identities();
        if identities.is_none() {
            let (reader, writer) = pipe::open()?;
            rustix::io::ioctl_fionbio(&writer, true)?;
            self.reader.0.store(reader.into_raw_fd(), SeqCst);
            self.writer.0.store(writer.into_raw_fd(), SeqCst);
            *identities = Some([self.reader.identity(), self.writer.identity()]);
        }
        Ok(self.reader.0.load(SeqCst))
    }

    /// A second descriptor for the reading end, for a reader that must own one.
    pub(super) fn duplicate(&self) -> io::Result<OwnedFd> {
        self.open()?;
        self.reader.get().ok_or(io::ErrorKind::NotFound)?.try_clone_to_owned()
    }

    pub fn raise(&self) {
        // A full pipe is readable already.
        let _ = self.writer.get().map(|writer| rustix::io::write(writer, &[1]));
    }

    pub fn lower(&self) {
        let mut rings = [0_u8; 256];
        while self.reader.get().is_some_and(|it| rustix::io::read(it, &mut rings) == Ok(256)) {}
    }

    /// In a forked child: swaps the parent's pipe for a low new one under the same number.
    /// A number that the child has since closed or reused, as daemons do, is left alone.
    pub fn leave_parent(&self) {
        let Some([reader_was, writer_was]) = self.identities().take() else { return };
        drop(self.writer.take_if_still(writer_was));
        if let Some(mut number) = self.reader.take_if_still(reader_was)
            && self.open().is_ok()
            && let Some(fresh) = self.reader.take()
        {
            let _ = rustix::io::dup2(&fresh, &mut number);
            let _ = rustix::io::fcntl_setfd(number.as_fd(), FdFlags::CLOEXEC);
            self.reader.0.store(number.into_raw_fd(), SeqCst);
        }
    }

    fn identities(&self) -> MutexGuard<'_, Option<Identities>> {
        self.identities.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An owned descriptor, or none, that a signal handler can read.
struct End(AtomicI32);

impl End {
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

    fn take_if_still(&self, identity: Option<(u64, u64)>) -> Option<OwnedFd> {
        if self.identity() != identity {
            self.0.store(NONE, SeqCst);
        }
        self.take()
    }

    fn identity(&self) -> Option<(u64, u64)> {
        let status = rustix::fs::fstat(self.get()?).ok()?;
        Some((status.st_dev as _, status.st_ino as _))
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.take();
    }
}
