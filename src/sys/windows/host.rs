//! Facts about the machine, and care for the host program's stderr, `errno` and loaded code.

use std::fs::File;
use std::io::{self, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use once_cell::race::OnceBox;
use rustls::pki_types::CertificateDer;
use schannel::cert_context::{CertContext, ValidUses};
use schannel::cert_store::{CertStore, CertStoreBuilder};
use windows_sys::Wdk::System::SystemInformation::{
    NtQuerySystemInformation, SystemTimeOfDayInformation,
};
use windows_sys::Win32::Foundation::{GetLastError, SetLastError};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_FLAG_BACKUP_SEMANTICS, FILE_READ_ATTRIBUTES,
    GetFileInformationByHandle,
};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::SystemInformation::{ComputerNameDnsHostname, GetComputerNameExW};

/// Returns the name that the machine had at the first call.
pub fn machine_name() -> String {
    static NAME: OnceBox<String> = OnceBox::new();
    NAME.get_or_init(|| Box::new(read_machine_name())).clone()
}

fn read_machine_name() -> String {
    let mut name = [0; 256];
    let mut length = name.len() as u32;
    // SAFETY: `length` is the buffer's.
    let found =
        unsafe { GetComputerNameExW(ComputerNameDnsHostname, name.as_mut_ptr(), &mut length) };
    String::from_utf16_lossy(&name[..if found == 0 { 0 } else { length as usize }])
}

/// Returns the time of the boot. Setting the clock moves it, and a restart then passes for a
/// reboot, which is the safe mistake.
pub fn boot_id() -> Option<String> {
    let mut times = [0_u64; 6];
    let (buffer, size) = (times.as_mut_ptr().cast(), size_of_val(&times) as u32);
    // SAFETY: `size` is the buffer's.
    let status =
        unsafe { NtQuerySystemInformation(SystemTimeOfDayInformation, buffer, size, &mut 0) };
    (status == 0).then(|| times[0].to_string())
}

/// Returns the spelling by which a variable is compared. Windows ignores the letter case.
pub fn comparable_variable_name(name: String) -> String {
    name.to_ascii_uppercase()
}

pub fn is_same_file(file: &File, path: &Path) -> bool {
    let identity = |file: &File| {
        let mut data = BY_HANDLE_FILE_INFORMATION::default();
        // SAFETY: the handle is open, and `data` is writable.
        let is_known = unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut data) } != 0;
        is_known.then_some((data.dwVolumeSerialNumber, data.nFileIndexHigh, data.nFileIndexLow))
    };
    let at_path = File::options()
        .access_mode(FILE_READ_ATTRIBUTES)
        .open(path)
        .ok()
        .and_then(|file| identity(&file));
    at_path.is_some() && at_path == identity(file)
}

/// Makes a rename in the folder survive a power cut, on the file systems that can flush a folder.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    let folder = File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(folder);
    let _ = folder.and_then(|folder| folder.sync_all());
    Ok(())
}

/// Lets this user read and write a file, and nobody else.
pub fn restrict_to_owner(file: &Path) -> io::Result<()> {
    super::security::restrict_to_this_user(file)
}

/// Returns nothing, since Windows keeps its CA certificates in a store.
pub fn root_paths() -> Vec<PathBuf> {
    Vec::new()
}

/// Returns the user's and the machine's Trusted Root Certification Authorities.
pub fn stored_roots() -> Vec<CertificateDer<'static>> {
    // rustls-native-certs will not do, since it takes an empty SSL_CERT_FILE for an empty store.
    const SERVER_AUTHENTICATION: &str = "1.3.6.1.5.5.7.3.1";
    let is_for_servers = |root: &CertContext| match root.valid_uses() {
        Ok(ValidUses::Oids(uses)) => uses.iter().any(|it| it == SERVER_AUTHENTICATION),
        all => all.is_ok(),
    };
    // A service's account may have no store of its own, and may write to neither.
    let mut builder = CertStoreBuilder::new();
    builder.read_only();
    let stores = [builder.open_current_user("ROOT"), builder.open_local_machine("ROOT")];
    let roots = stores.iter().flatten().flat_map(CertStore::certs).filter(is_for_servers);
    roots.map(|root| root.to_der().to_vec().into()).collect()
}

pub fn write_to_stderr(line: &str) {
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes one short line for a thread of the host's. Windows cannot say whether that would block,
/// so another thread does it, and this one waits only briefly.
pub fn offer_to_stderr(line: &str) {
    let (line, (written, wait)) = (line.to_owned(), mpsc::channel::<()>());
    let write = move || {
        write_to_stderr(&line);
        drop(written);
    };
    let writer = super::thread::spawn("synapsys-log", write);
    if wait.recv_timeout(Duration::from_millis(100)) == Err(mpsc::RecvTimeoutError::Disconnected) {
        let _ = writer.map(|writer| writer.join());
    }
}

/// Runs `work`, and leaves the thread's last error as it was. Nothing here sets `errno`.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: it only reads a number of this thread's.
    let saved = unsafe { GetLastError() };
    let outcome = work();
    // SAFETY: it only writes that number.
    unsafe { SetLastError(saved) };
    outcome
}

/// Keeps `FreeLibrary` from unmapping code that our threads run.
pub fn stay_loaded() {
    let flags = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    // SAFETY: with that flag the name is an address in this module, and is not read.
    unsafe { GetModuleHandleExW(flags, stay_loaded as *const u16, &mut std::ptr::null_mut()) };
}
