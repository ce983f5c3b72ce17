//! The owners and the access lists of files.

use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Security::{
    ACL, ACL_REVISION, AddAccessAllowedAceEx, CONTAINER_INHERIT_ACE, DACL_SECURITY_INFORMATION,
    EqualSid, GetFileSecurityW, GetSecurityDescriptorOwner, GetTokenInformation, InitializeAcl,
    InitializeSecurityDescriptor, IsWellKnownSid, OBJECT_INHERIT_ACE, OWNER_SECURITY_INFORMATION,
    PSID, SE_DACL_PROTECTED, SetFileSecurityW, SetSecurityDescriptorControl,
    SetSecurityDescriptorDacl, TOKEN_QUERY, TOKEN_USER, TokenUser, WinBuiltinAdministratorsSid,
    WinLocalSystemSid,
};
use windows_sys::Win32::Storage::FileSystem::FILE_ALL_ACCESS;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

/// This is aligned for any structure here, and holds one with an identifier of the greatest size.
type Buffer = [u64; 32];
const BUFFER_BYTES: u32 = size_of::<Buffer>() as u32;
const DESCRIPTOR_REVISION: u32 = 1;

#[derive(PartialEq, Eq)]
pub enum Owner {
    ThisUser,
    /// The system's own account, or the group of administrators.
    System,
    AnotherUser,
}

pub fn owner(path: &Path) -> io::Result<Owner> {
    let (path, mut descriptor, mut owner) = (wide(path), Buffer::default(), null_mut());
    let (wanted, descriptor) = (OWNER_SECURITY_INFORMATION, descriptor.as_mut_ptr().cast());
    // SAFETY: the path ends with a zero, the size is the buffer's, and the first call fills it.
    unsafe {
        check(GetFileSecurityW(path.as_ptr(), wanted, descriptor, BUFFER_BYTES, &mut 0))?;
        check(GetSecurityDescriptorOwner(descriptor, &mut owner, &mut 0))?;
    }
    if owner.is_null() {
        return Ok(Owner::AnotherUser);
    }
    // SAFETY: `owner` points into the descriptor's buffer, which is still there.
    let is_known_as = |kind| unsafe { IsWellKnownSid(owner, kind) } != 0;
    // SAFETY: so it does here, and `user` is valid during the closure.
    if with_this_user(|user| Ok(unsafe { EqualSid(owner, user) } != 0))? {
        Ok(Owner::ThisUser)
    } else if is_known_as(WinLocalSystemSid) || is_known_as(WinBuiltinAdministratorsSid) {
        Ok(Owner::System)
    } else {
        Ok(Owner::AnotherUser)
    }
}

/// Replaces the access list with one that names only this user. A folder hands it down.
pub fn restrict_to_this_user(path: &Path) -> io::Result<()> {
    let handed_down = if path.is_dir() { OBJECT_INHERIT_ACE | CONTAINER_INHERIT_ACE } else { 0 };
    let (path, mut list) = (wide(path), Buffer::default());
    let list = list.as_mut_ptr().cast::<ACL>();
    // SAFETY: the size is the buffer's, and `user` is valid during the closure, which copies it.
    with_this_user(|user| unsafe {
        check(InitializeAcl(list, BUFFER_BYTES, ACL_REVISION))?;
        check(AddAccessAllowedAceEx(list, ACL_REVISION, handed_down, FILE_ALL_ACCESS, user))
    })?;
    let mut descriptor = Buffer::default();
    let descriptor = descriptor.as_mut_ptr().cast();
    // SAFETY: the buffer has room for a descriptor, the list outlives its use, and the path ends
    // with a zero.
    unsafe {
        check(InitializeSecurityDescriptor(descriptor, DESCRIPTOR_REVISION))?;
        check(SetSecurityDescriptorDacl(descriptor, 1, list, 0))?;
        // A protected list inherits nothing from the folder above.
        check(SetSecurityDescriptorControl(descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED))?;
        check(SetFileSecurityW(path.as_ptr(), DACL_SECURITY_INFORMATION, descriptor))
    }
}

/// Lends `work` the identifier of the user that this program runs as.
fn with_this_user<T>(work: impl FnOnce(PSID) -> io::Result<T>) -> io::Result<T> {
    let (mut token, mut buffer) = (null_mut(), Buffer::default());
    let facts = buffer.as_mut_ptr().cast();
    // SAFETY: the token is ours once it is opened, and the size is the buffer's, which then
    // begins with a `TOKEN_USER`.
    let user = unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let token = OwnedHandle::from_raw_handle(token);
        check(GetTokenInformation(token.as_raw_handle(), TokenUser, facts, BUFFER_BYTES, &mut 0))?;
        (*facts.cast::<TOKEN_USER>()).User.Sid
    };
    work(user)
}

fn check(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn wide(path: &Path) -> Vec<u16> {
    path.as_os_str().encode_wide().chain([0]).collect()
}
