//! A run's output pipe. It is a named one, since an anonymous pipe cannot be read while another
//! thread waits on it.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeWriter};
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_INBOUND, ReadFile,
};
use windows_sys::Win32::System::IO::{GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{
    CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS, PeekNamedPipe,
};

use super::event::Event;

const CAPACITY: u32 = 64 * 1024;

/// One thread may wait while one reads.
pub struct OutputPipe {
    reader: OwnedHandle,
    wait_ended: Event,
    read_ended: Event,
}

impl OutputPipe {
    pub fn open() -> io::Result<(Self, PipeWriter)> {
        let name =
            format!(r"\\.\pipe\synapsys-{:x}", RandomState::new().hash_one(std::process::id()));
        let wide: Vec<u16> = name.encode_utf16().chain([0]).collect();
        let access = PIPE_ACCESS_INBOUND | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE;
        // SAFETY: the name ends in NUL, and the result is a new handle or the invalid one.
        let made = unsafe {
            let mode = PIPE_REJECT_REMOTE_CLIENTS;
            let made = CreateNamedPipeW(wide.as_ptr(), access, mode, 1, 0, CAPACITY, 0, null());
            HandleOrInvalid::from_raw_handle(made)
        };
        let reader = made.try_into().map_err(|_| io::Error::last_os_error())?;
        // It has one instance, so after this nobody else can connect.
        let writer = OwnedHandle::from(File::options().write(true).open(name)?);
        Ok((Self { reader, wait_ended: Event::new()?, read_ended: Event::new()? }, writer.into()))
    }

    /// Waits until there is something to read, or the last writer has closed. It may end early.
    pub fn wait(&self) {
        // A read of no bytes ends when some arrive, and leaves them in the pipe.
        self.read_blocking(&mut [], &self.wait_ended);
    }

    /// Never waits. Returns `None` once the last writer has closed.
    pub fn read(&self, bytes: &mut [u8]) -> Option<usize> {
        match self.peek()?.min(bytes.len()) {
            0 => Some(0),
            count => self.read_blocking(&mut bytes[..count], &self.read_ended),
        }
    }

    pub fn bytes_waiting(&self) -> usize {
        self.peek().unwrap_or(0)
    }

    /// Returns how many bytes are waiting, or `None` once the last writer has closed.
    fn peek(&self) -> Option<usize> {
        let (pipe, mut count) = (self.reader.as_raw_handle(), 0);
        // SAFETY: the handle is open, and only `count` is written.
        let is_open =
            unsafe { PeekNamedPipe(pipe, null_mut(), 0, null_mut(), &mut count, null_mut()) };
        (is_open != 0).then_some(count as usize)
    }

    fn read_blocking(&self, bytes: &mut [u8], ended: &Event) -> Option<usize> {
        const PENDING: Option<i32> = Some(windows_sys::Win32::Foundation::ERROR_IO_PENDING as i32);
        let (pipe, mut count) = (self.reader.as_raw_handle(), 0);
        let mut request = OVERLAPPED { hEvent: ended.handle(), ..OVERLAPPED::default() };
        let (buffer, size, request) = (bytes.as_mut_ptr(), bytes.len() as u32, &raw mut request);
        // SAFETY: a read that has begun is waited for, so the buffer and the request outlive it.
        let has_read = unsafe {
            let has_begun = ReadFile(pipe, buffer, size, null_mut(), request) != 0
                || io::Error::last_os_error().raw_os_error() == PENDING;
            has_begun && GetOverlappedResult(pipe, request, &mut count, 1) != 0
        };
        has_read.then_some(count as usize)
    }
}
