//! The calls that make a child another user, and that ask what that user may do.

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::fs::{Access, access};
use rustix::process::geteuid;
#[cfg(target_os = "linux")]
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

/// Linux allows a process this many groups, and no other system allows more.
const MAX_GROUPS: usize = 65536;

#[derive(Clone, Debug)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    groups: Vec<libc::gid_t>,
}

impl Credentials {
    /// Looks up the groups of the user who has this name.
    pub fn with_groups_of(name: &CStr, uid: u32, gid: u32) -> io::Result<Self> {
        let mut groups: Vec<libc::gid_t> = vec![0; MAX_GROUPS];
        let mut count = MAX_GROUPS as libc::c_int;
        // SAFETY: `groups` has room for `count` ids. On macOS they are signed, but of that size.
        let status = unsafe {
            libc::getgrouplist(name.as_ptr(), gid as _, groups.as_mut_ptr().cast(), &mut count)
        };
        if status < 0 {
            return Err(io::Error::other("its groups cannot be listed"));
        }
        // SAFETY: `sysconf` takes a number, and touches no memory.
        let limit = unsafe { libc::sysconf(libc::_SC_NGROUPS_MAX) };
        // As at a login, the groups that the system has no room for are left out.
        groups.truncate((count as usize).min(limit as usize));
        groups.shrink_to_fit();
        Ok(Self { uid, gid, groups })
    }

    /// Returns whether this process could become the user, and then not signal it.
    pub fn needs_missing_cap_kill(&self) -> bool {
        #[cfg(target_os = "linux")]
        if let Ok(sets) = capabilities(None) {
            return self.uid != geteuid().as_raw()
                && sets.effective.contains(CapabilitySet::SETUID)
                && !sets.effective.contains(CapabilitySet::KILL);
        }
        false
    }

    /// The uid comes last, because the other changes need the privilege that it gives up.
    fn assume(&self) -> io::Result<()> {
        if self.uid == geteuid().as_raw() {
            // A command that may not change its groups can still run a job as its own user.
            // SAFETY: `groups` holds as many ids as is said, and `setgid` takes only a number.
            unsafe {
                libc::setgroups(self.groups.len() as _, self.groups.as_ptr());
                libc::setgid(self.gid);
            }
            return Ok(());
        }
        // SAFETY: `groups` holds as many ids as is said, and the other calls take only numbers.
        let has_failed = unsafe {
            libc::setgroups(self.groups.len() as _, self.groups.as_ptr()) != 0
                || libc::setgid(self.gid) != 0
                || libc::setuid(self.uid) != 0
        };
        if has_failed {
            return Err(io::Error::last_os_error());
        }
        // A command that is not root changes user by a capability, which the job must not keep.
        #[cfg(target_os = "linux")]
        if self.uid != 0 {
            let none = CapabilitySet::empty();
            let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
            set_capabilities(None, sets)?;
        }
        Ok(())
    }
}

/// Has the child become `user`, and only then enter `dir`.
pub fn enter_as(command: &mut Command, user: Option<Credentials>, dir: &Path) -> io::Result<()> {
    let dir = CString::new(dir.as_os_str().as_bytes())?;
    let enter = move || {
        if let Some(user) = &user {
            user.assume()?;
        }
        #[cfg(target_os = "linux")]
        drop_capabilities_for_other_users()?;
        Ok(rustix::process::chdir(dir.as_c_str())?)
    };
    // SAFETY: between the fork and the exec, `enter` makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

/// A command that is not root holds these in order to run other users' jobs. With them a job could
/// become root. What is not inheritable is not ambient either, and so ends with the `exec`.
#[cfg(target_os = "linux")]
fn drop_capabilities_for_other_users() -> io::Result<()> {
    let changes_user = CapabilitySet::SETUID | CapabilitySet::SETGID;
    if !geteuid().is_root()
        && let Ok(mut sets) = capabilities(None)
        && sets.inheritable.intersects(changes_user)
    {
        sets.inheritable.remove(changes_user | CapabilitySet::KILL);
        set_capabilities(None, sets)?;
    }
    Ok(())
}

/// Tries whether this process may become `user`.
pub fn try_to_become(user: &Credentials) -> io::Result<()> {
    ask_in_child(user.clone(), None)
}

/// Asks the system whether `user`, or else this process, may use a path in this way.
pub fn access_as(user: Option<&Credentials>, path: &Path, mode: Access) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    match user {
        Some(user) => ask_in_child(user.clone(), Some((path, mode))),
        None => Ok(access(path.as_c_str(), mode)?),
    }
}

/// The child never runs a program. Its answer comes back as the error of the spawn.
fn ask_in_child(user: Credentials, question: Option<(CString, Access)>) -> io::Result<()> {
    // None of the child's calls fails with this.
    const YES: i32 = libc::EALREADY;
    let ask = move || {
        user.assume()?;
        if let Some((path, mode)) = &question {
            access(path.as_c_str(), *mode)?;
        }
        Err(io::Error::from_raw_os_error(YES))
    };
    let mut command = Command::new("/");
    // SAFETY: after the fork, `ask` makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(ask) };
    match command.status() {
        Err(error) if error.raw_os_error() == Some(YES) => Ok(()),
        Err(error) => Err(error),
        Ok(_) => Err(io::Error::other("the process that was to try it was killed")),
    }
}

/// No child can be waited for while SIGCHLD is ignored, which a process can inherit.
pub fn allow_waiting_for_children() {
    // SAFETY: the disposition is no function.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}
