//! Facts about the machine, and care for the host program's stderr, `errno` and loaded code.

use std::mem::MaybeUninit;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

#[cfg(any(target_os = "android", target_os = "netbsd", target_os = "openbsd"))]
use libc::__errno as errno_location;
#[cfg(target_os = "linux")]
use libc::__errno_location as errno_location;
#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
use libc::__error as errno_location;

use once_cell::race::{OnceBool, OnceBox};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::stdio::stderr;
use rustls::pki_types::CertificateDer;

#[cfg(target_vendor = "apple")]
use super::darwin_stderr::write as write_once;
use super::{pipe, thread};

/// Returns the name that the machine had at the first call.
pub fn machine_name() -> String {
    // This cell never blocks, so a forked child cannot inherit it half-filled.
    static NAME: OnceBox<String> = OnceBox::new();
    let read = || Box::new(rustix::system::uname().nodename().to_string_lossy().into_owned());
    NAME.get_or_init(read).clone()
}

/// Returns text that differs after each boot, if the system has any.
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

/// Returns the spelling by which a variable is compared, which here is its own.
pub fn comparable_variable_name(name: String) -> String {
    name
}

pub fn is_same_file(file: &fs::File, path: &Path) -> bool {
    let identity = |data: io::Result<fs::Metadata>| data.ok().map(|data| (data.dev(), data.ino()));
    identity(file.metadata()).is_some_and(|ours| Some(ours) == identity(path.metadata()))
}

/// Makes a rename in the folder survive a power cut, on the file systems that can sync a folder.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    // Each of these is some file system's way to say that it cannot.
    const UNSUPPORTED: [Errno; 7] = [
        Errno::INVAL,
        Errno::NOTSUP,
        Errno::OPNOTSUPP,
        Errno::NOSYS,
        Errno::NOTTY,
        Errno::BADF,
        Errno::ISDIR,
    ];
    let is_unsupported =
        |error: &io::Error| Errno::from_io_error(error).is_some_and(|it| UNSUPPORTED.contains(&it));
    match fs::File::open(folder).and_then(|folder| folder.sync_all()) {
        // A folder that may be written but not listed cannot be opened for a sync.
        Err(error) if is_unsupported(&error) || error.kind() == io::ErrorKind::PermissionDenied => {
            Ok(())
        }
        synced => synced,
    }
}

/// Lets a file's owner read and write it, and nobody else, whatever the umask made of it.
pub fn restrict_to_owner(file: &Path) -> io::Result<()> {
    fs::set_permissions(file, fs::Permissions::from_mode(0o600))
}

/// Returns the usual files and folders of the system's CA certificates. It reads the environment.
pub fn root_paths() -> Vec<PathBuf> {
    if cfg!(target_vendor = "apple") {
        return vec!["/etc/ssl/cert.pem".into()];
    }
    let usual = openssl_probe::probe();
    usual.cert_file.into_iter().chain(usual.cert_dir).collect()
}

/// Returns the system's CA certificates that are in no file. Only Windows has such a store.
pub fn stored_roots() -> Vec<CertificateDer<'static>> {
    Vec::new()
}

/// Bypasses `io::stderr`, whose lock a forked child could inherit held.
pub fn write_to_stderr(line: &str) {
    let mut bytes = line.as_bytes();
    while !bytes.is_empty() {
        match write_once(bytes) {
            Ok(written @ 1..) => bytes = &bytes[written..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => pipe::wait(stderr(), PollFlags::OUT),
            _ => return,
        }
    }
}

#[cfg(not(target_vendor = "apple"))]
fn write_once(bytes: &[u8]) -> rustix::io::Result<usize> {
    rustix::io::write(stderr(), bytes)
}

/// Writes one short line from a thread of the host's, unless that would block or raise SIGPIPE.
pub fn offer_to_stderr(line: &str) {
    if pipe::is_ready(stderr(), PollFlags::OUT) {
        thread::without_sigpipe(|| write_to_stderr(line));
    }
}

/// Runs `work`, and leaves `errno` as it was, as a signal handler must.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the location is this thread's errno, valid for as long as the thread.
    let saved = unsafe { *errno_location() };
    let outcome = work();
    // SAFETY: the location is this thread's errno, valid for as long as the thread.
    unsafe { *errno_location() = saved };
    outcome
}

/// Keeps `dlclose` from unmapping code that our threads run. A linker flag would do that too, but
/// not for a plugin which signals the static library.
pub fn stay_loaded() {
    static IS_PINNED: OnceBool = OnceBool::new();
    IS_PINNED.get_or_init(pin_this_object);
}

/// Returns whether the loader has pinned the shared object that holds this code.
fn pin_this_object() -> bool {
    let mut object = MaybeUninit::uninit();
    // SAFETY: dladdr has filled `object` when it returns non-zero, with a name that lives as
    // long as this code. RTLD_NOLOAD runs no constructor.
    unsafe {
        if libc::dladdr(stay_loaded as *const _, object.as_mut_ptr()) == 0 {
            return false;
        }
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        let is_pinned = !libc::dlopen(object.assume_init().dli_fname, flags).is_null();
        if !is_pinned {
            // This code is in the executable, which stays. The host must not find our error.
            libc::dlerror();
        }
        is_pinned
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_cannot_be_synced_is_passed_over_but_not_one_that_is_gone() {
        let refusal = fs::File::open("/proc").unwrap().sync_all().unwrap_err();
        assert_eq!(Errno::from_io_error(&refusal), Some(Errno::INVAL));
        assert!(sync_folder("/proc".as_ref()).is_ok());
        assert!(sync_folder("/proc/missing".as_ref()).is_err());
    }
}
