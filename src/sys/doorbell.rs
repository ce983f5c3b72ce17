//! A descriptor that can be made readable from anywhere, a signal handler included.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use super::fd;
use crate::sync::lock;

const NONE: RawFd = -1;

type Identity = (libc::dev_t, libc::ino_t);

/// A pipe, opened on first use. Both ends stay open together, so a ring never raises SIGPIPE.
pub struct Doorbell {
    reader: AtomicI32,
    writer: AtomicI32,
    /// Of the reader and the writer, once open.
    identities: Mutex<Option<[Option<Identity>; 2]>>,
}

impl Default for Doorbell {
    fn default() -> Self {
        Self { reader: NONE.into(), writer: NONE.into(), identities: Mutex::default() }
    }
}

impl Doorbell {
    /// Returns the descriptor to poll. Rings from before it was open are forgotten.
    pub fn open(&self) -> io::Result<RawFd> {
        let mut identities = lock(&self.identities);
        if identities.is_none() {
            let (reader, writer) = fd::pipe()?;
            fd::set_nonblocking(writer.as_raw_fd())?;
            *identities = Some([reader.as_raw_fd(), writer.as_raw_fd()].map(identify));
            self.reader.store(reader.into_raw_fd(), SeqCst);
            self.writer.store(writer.into_raw_fd(), SeqCst);
        }
        Ok(self.reader.load(SeqCst))
    }

    /// A second descriptor for the reading end, for a reader that must own one.
    pub fn duplicate(&self) -> io::Result<OwnedFd> {
        let reader = self.open()?;
        // SAFETY: `self` keeps the descriptor open throughout the borrow.
        unsafe { BorrowedFd::borrow_raw(reader) }.try_clone_to_owned()
    }

    pub fn ring(&self) {
        let writer = self.writer.load(SeqCst);
        if writer != NONE {
            // SAFETY: one byte is read from a live array. A full pipe is readable already.
            unsafe { libc::write(writer, [1_u8].as_ptr().cast(), 1) };
        }
    }

    pub fn silence(&self) {
        let reader = self.reader.load(SeqCst);
        let mut rings = [0_u8; 256];
        // SAFETY: the pointer and the length come from one array.
        let mut read = || unsafe { libc::read(reader, rings.as_mut_ptr().cast(), rings.len()) };
        while reader != NONE && read() == 256 {}
    }

    /// In a forked child: swaps the parent's pipe for a silent new one under the same number.
    /// A number that the child has since closed or reused, as daemons do, is left alone.
    pub fn leave_parent(&self) {
        let Some([reader_was, writer_was]) = lock(&self.identities).take() else { return };
        let reader = self.reader.swap(NONE, SeqCst);
        let writer = self.writer.swap(NONE, SeqCst);
        if identify(writer) == writer_was {
            close(writer);
        }
        if identify(reader) != reader_was {
            return;
        }
        match self.open() {
            // SAFETY: both descriptors are ours, and neither call touches memory.
            Ok(fresh) => unsafe {
                libc::dup2(fresh, reader);
                libc::fcntl(reader, libc::F_SETFD, libc::FD_CLOEXEC);
                close(self.reader.swap(reader, SeqCst));
            },
            Err(_) => close(reader),
        }
    }
}

impl Drop for Doorbell {
    fn drop(&mut self) {
        close(*self.writer.get_mut());
        close(*self.reader.get_mut());
    }
}

fn close(fd: RawFd) {
    if fd != NONE {
        // SAFETY: every caller owns the descriptor and forgets its number.
        unsafe { libc::close(fd) };
    }
}

fn identify(fd: RawFd) -> Option<Identity> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: fstat has filled `status` when it returns 0.
    let status =
        unsafe { (libc::fstat(fd, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }?;
    Some((status.st_dev, status.st_ino))
}
