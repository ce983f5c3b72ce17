//! Where a user's state belongs, and what is known of a folder. Any call can block on the disk.

use std::fs::{self, File};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf, Prefix};

use windows_sys::Win32::Storage::FileSystem::{
    FILE_ADD_FILE, FILE_FLAG_BACKUP_SEMANTICS, GetDriveTypeW,
};

use super::security::{self, Owner};

/// The variable that names the user's own folder: here, the part of the profile that never roams.
pub const HOME_VARIABLE: &str = "LOCALAPPDATA";

pub fn state_folder_in(home: &Path) -> PathBuf {
    home.into()
}

/// Returns nothing, since every account has a profile, a service's too.
pub fn in_shared_folder(_name: &str) -> Option<PathBuf> {
    None
}

/// What an elevated program makes belongs to the administrators, as parts of a profile may. So
/// theirs counts too, and the access list decides.
pub fn belongs_to_this_user(path: &Path) -> io::Result<bool> {
    Ok(security::owner(path)? != Owner::AnotherUser)
}

pub fn belongs_to_the_system(path: &Path) -> io::Result<bool> {
    Ok(security::owner(path)? == Owner::System)
}

/// The access list is not read: a folder that was not made here has the one that its owner chose.
pub fn is_writable_by_all(_folder: &Path) -> io::Result<bool> {
    Ok(false)
}

/// Whether the program or the machine has run short of something, which no other folder would mend.
pub fn is_shortage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory
}

/// Says why no file could be made in the folder, without making one.
pub fn check_writable(folder: &Path) -> io::Result<()> {
    let mut options = File::options();
    options.access_mode(FILE_ADD_FILE).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    options.open(folder).map(drop)
}

/// Makes a new folder for its owner alone.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    security::restrict_to_this_user(folder)
}

/// Makes a new, empty file for its owner alone.
pub fn make_private_file(path: &Path) -> io::Result<()> {
    File::create_new(path)?;
    security::restrict_to_this_user(path)
}

pub fn is_local(path: &Path) -> io::Result<bool> {
    const DRIVE_REMOTE: u32 = 4;
    let path = path.canonicalize()?;
    let Some(Component::Prefix(prefix)) = path.components().next() else { return Ok(false) };
    let Prefix::VerbatimDisk(letter) = prefix.kind() else { return Ok(false) };
    let root = [letter, b':', b'\\', 0].map(u16::from);
    // SAFETY: `root` ends with a zero.
    Ok(unsafe { GetDriveTypeW(root.as_ptr()) } != DRIVE_REMOTE)
}
