//! Where a user's state belongs, and what is known of a folder. Any call can block on the disk.

use std::ffi::CString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

/// The variable that names the user's own folder. The user database is never asked in its place,
/// since that can load modules into the host, and wait for a network.
pub const HOME_VARIABLE: &str = "HOME";

pub fn state_folder_in(home: &Path) -> PathBuf {
    let is_apple = cfg!(target_vendor = "apple");
    home.join(if is_apple { "Library/Application Support" } else { ".local/state" })
}

/// Returns a path for this user in a folder that all users share, and that outlasts a reboot.
pub fn in_shared_folder(name: &str) -> Option<PathBuf> {
    Some(format!("/var/tmp/{name}-{}", user_id()).into())
}

fn user_id() -> libc::uid_t {
    // SAFETY: it only reads a number of this process's.
    unsafe { libc::geteuid() }
}

pub fn belongs_to_this_user(path: &Path) -> io::Result<bool> {
    Ok(path.metadata()?.uid() == user_id())
}

pub fn belongs_to_the_system(path: &Path) -> io::Result<bool> {
    Ok(path.metadata()?.uid() == 0)
}

pub fn is_writable_by_all(folder: &Path) -> io::Result<bool> {
    Ok(folder.metadata()?.mode() & 0o002 != 0)
}

/// Whether the program or the machine has run short of something, which no other folder would mend.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}

/// Says why no file could be made in the folder, without making one.
pub fn check_writable(folder: &Path) -> io::Result<()> {
    Ok(access(folder, Access::WRITE_OK | Access::EXEC_OK)?)
}

/// Makes a new folder for its owner alone.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(folder)?;
    // The umask may have taken away the owner's own rights.
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

/// Makes a new, empty file for its owner alone.
pub fn make_private_file(path: &Path) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.set_permissions(Permissions::from_mode(0o600))
}

#[cfg(any(target_os = "linux", target_os = "android"))]
pub fn is_local(path: &Path) -> io::Result<bool> {
    const NETWORK_TYPES: [u32; 17] = [
        0x0000_6969, // NFS
        0x0000_517b, // SMB
        0xfe53_4d42, // SMB2
        0xff53_4d42, // CIFS
        0x5346_414f, // OpenAFS
        0x6b41_4653, // The kernel's AFS
        0x7375_7245, // Coda
        0x0000_564c, // NCP
        0x00c3_6400, // Ceph
        0x0bd0_0bd0, // Lustre
        0x0116_1970, // GFS2
        0x7461_636f, // OCFS2
        0x4750_4653, // GPFS
        0x1983_0326, // BeeGFS
        0x2003_0528, // OrangeFS
        0xaad7_aaea, // PanFS
        0x786f_4256, // VirtualBox's shared folders
    ];
    const FUSE: u32 = 0x6573_5546;
    const PLAN_9: u32 = 0x0102_1997;

    // The field's type differs among C libraries, and each of these numbers has 32 bits.
    #[allow(clippy::unnecessary_cast)]
    match file_system(path)?.f_type as u32 {
        // These mostly lead to another machine, but some containers have one as their own root.
        FUSE | PLAN_9 => Ok(path.metadata()?.dev() == fs::metadata("/")?.dev()),
        other => Ok(!NETWORK_TYPES.contains(&other)),
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub fn is_local(path: &Path) -> io::Result<bool> {
    Ok(u64::from(file_system(path)?.f_flags) & libc::MNT_LOCAL as u64 != 0)
}

/// This asks the C library, and not the kernel, so that a test can stand in for a network.
fn file_system(path: &Path) -> io::Result<libc::statfs> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut facts = MaybeUninit::uninit();
    // SAFETY: the path is a C string, and `statfs` has filled `facts` when it returns 0.
    unsafe {
        if libc::statfs(path.as_ptr(), facts.as_mut_ptr()) != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(facts.assume_init())
    }
}
