//! Facts about, and courtesies to, the program that the library lives in.

use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;
use std::{fs, io};

#[cfg(any(target_os = "android", target_os = "netbsd", target_os = "openbsd"))]
use libc::__errno as errno_location;
#[cfg(target_os = "linux")]
use libc::__errno_location as errno_location;
#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
use libc::__error as errno_location;

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::stdio::stderr;
use rustls::pki_types::CertificateDer;

use super::{pipe, thread};

pub fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Differs after each boot, if the system says.
#[cfg(not(target_vendor = "apple"))]
pub fn boot_id() -> Option<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().into())
}

#[cfg(target_vendor = "apple")]
pub fn boot_id() -> Option<String> {
    let (name, mut id) = (c"kern.bootsessionuuid", [0_u8; 64]);
    let (buffer, mut size) = (id.as_mut_ptr().cast(), id.len());
    // SAFETY: `size` is the buffer's, and no new value is given.
    unsafe { libc::sysctlbyname(name.as_ptr(), buffer, &mut size, std::ptr::null_mut(), 0) };
    let id = std::ffi::CStr::from_bytes_until_nul(&id).ok()?.to_str().ok()?;
    (!id.is_empty()).then(|| id.into())
}

pub fn is_same_file(file: &fs::File, path: &Path) -> bool {
    let identity = |data: io::Result<fs::Metadata>| data.ok().map(|data| (data.dev(), data.ino()));
    identity(file.metadata()).is_some_and(|ours| Some(ours) == identity(path.metadata()))
}

/// Makes a rename in it survive a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    fs::File::open(folder)?.sync_all()
}

/// The files and folders that usually hold the system's CA certificates. It reads the environment.
pub fn root_paths() -> Vec<PathBuf> {
    if cfg!(target_vendor = "apple") {
        return vec!["/etc/ssl/cert.pem".into()];
    }
    let usual = openssl_probe::probe();
    usual.cert_file.into_iter().chain(usual.cert_dir).collect()
}

/// The system's CA certificates that are in no file.
pub fn stored_roots() -> Vec<CertificateDer<'static>> {
    Vec::new()
}

/// Bypasses `io::stderr`, whose lock a forked child could inherit held.
pub fn write_to_stderr(line: &str) {
    let mut bytes = line.as_bytes();
    while !bytes.is_empty() {
        match rustix::io::write(stderr(), bytes) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => _ = pipe::wait(stderr(), PollFlags::OUT, None),
            _ => return,
        }
    }
}

/// Writes one short line from a thread of the host's, unless that would block or raise SIGPIPE.
pub fn offer_to_stderr(line: &str) {
    if pipe::wait(stderr(), PollFlags::OUT, Some(Instant::now())) {
        thread::without_sigpipe(|| write_to_stderr(line));
    }
}

/// Runs `work`, and leaves `errno` as it was, as a signal handler must.
pub fn keeping_errno(work: impl FnOnce()) {
    // SAFETY: the location is this thread's errno, valid for as long as the thread.
    let saved = unsafe { *errno_location() };
    work();
    // SAFETY: as above.
    unsafe { *errno_location() = saved };
}

/// Keeps `dlclose` from unmapping code that our threads run. Done here and not by a linker flag,
/// so that it also covers a plugin which links the static library.
pub fn stay_loaded() {
    static PINNED: AtomicBool = AtomicBool::new(false);
    if !PINNED.swap(true, SeqCst) {
        let mut object = MaybeUninit::uninit();
        // SAFETY: dladdr has filled `object` when it returns non-zero, with a name that lives as
        // long as this code. RTLD_NOLOAD runs no constructor.
        unsafe {
            if libc::dladdr(stay_loaded as *const _, object.as_mut_ptr()) == 0 {
                return;
            }
            let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            if libc::dlopen(object.assume_init().dli_fname, flags).is_null() {
                // We are in the executable, which stays. The host must not find our error.
                libc::dlerror();
            }
        }
    }
}
