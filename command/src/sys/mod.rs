//! The calls for processes, process groups and signals that need `unsafe` or differ by platform.

mod socket_address;

pub mod peer;

use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, ptr};

use rustix::process::Pid;
use synapsys::Worker;

pub use self::socket_address::socket_address;
use crate::guard_entry::GuardEntry;

/// No Unix has a signal with a higher number.
const MAX_SIGNAL: i32 = 128;

#[derive(Clone, Copy)]
pub struct ProcessGroup {
    /// The leader's pid is the group's id, also after the leader has ended.
    pub leader: Pid,
}

impl ProcessGroup {
    pub fn has_members(self) -> bool {
        // Signal 0 is checked like any other, but never delivered.
        self.signal(0)
    }

    /// Sends a signal to every member. Returns whether there was any, even one that refused it.
    pub fn signal(self, signal: i32) -> bool {
        // SAFETY: `killpg` takes two numbers, and touches no memory.
        let sent = unsafe { libc::killpg(self.leader.as_raw_nonzero().get(), signal) };
        sent == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
    }
}

/// Undoes what the command may have inherited, and makes it the parent of its jobs' orphans.
pub fn prepare_to_supervise() {
    unblock_signals();
    // A job is to inherit no descriptor but stdin, stdout and stderr.
    for descriptor in possibly_open_descriptors() {
        if descriptor > libc::STDERR_FILENO {
            // SAFETY: this `fcntl` touches no memory, and only fails if the descriptor is not open.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// Lists the open descriptors. Where there is no `/dev/fd`, it gives all below the usual limit.
fn possibly_open_descriptors() -> Vec<RawFd> {
    match std::fs::read_dir("/dev/fd") {
        Ok(entries) => {
            entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
        }
        Err(_) => (0..1024).collect(),
    }
}

/// Forks, and returns the child's pid, or `None` in the child. The child leads a session of its own
/// and ignores every signal that it can, so that what ends the command does not end it too.
pub fn fork_guard() -> io::Result<Option<Pid>> {
    // SAFETY: the caller has one thread, so the child inherits no lock that is held.
    let child = unsafe { libc::fork() };
    if child < 0 {
        return Err(io::Error::last_os_error());
    }
    if child == 0 {
        let _ = rustix::process::setsid();
        set_every_signal(libc::SIG_IGN);
        // The guard takes another name, so that `pkill -9 synapsys` spares it.
        #[cfg(target_os = "linux")]
        // SAFETY: the name is a static C string.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, c"job-guard".as_ptr())
        };
    }
    Ok(Pid::from_raw(child))
}

/// Ends a forked child, which must not clean up what belongs to its parent.
pub fn exit_without_destructors() -> ! {
    // SAFETY: `_exit` touches no memory, and does not return.
    unsafe { libc::_exit(0) }
}

/// Spawns a program as the leader of a new session, and so of a new process group. It is known to
/// the guard before it runs, and begins with no blocked or ignored signal.
pub fn spawn_as_group(mut command: Command, entry: GuardEntry) -> io::Result<ProcessGroup> {
    let prepare = move || {
        rustix::process::setsid()?;
        entry.add_this_process();
        set_every_signal(libc::SIG_DFL);
        #[cfg(target_os = "linux")]
        reset_reserved_signals();
        unblock_signals();
        Ok(())
    };
    // SAFETY: between the fork and the exec, `prepare` makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare) };
    // The supervisor reaps every child, so the `Child` is dropped without a wait.
    command.spawn().map(|child| ProcessGroup { leader: Pid::from_child(&child) })
}

/// Returns the descriptor that is readable while the worker has an event.
pub fn event_descriptor(worker: &Worker) -> synapsys::Result<BorrowedFd<'_>> {
    // SAFETY: the descriptor lasts as long as the worker.
    worker.event_pollable().map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
}

/// `disposition` must be `SIG_IGN` or `SIG_DFL`.
fn set_every_signal(disposition: libc::sighandler_t) {
    for signal in 1..=MAX_SIGNAL {
        // SAFETY: the disposition is no function, and a number that is no signal only fails.
        unsafe { libc::signal(signal, disposition) };
    }
}

/// The C library keeps signals 32 to 34 for itself, and its `signal` refuses them. Yet if its
/// `posix_spawn` launched the command they are ignored, so the kernel is asked directly.
#[cfg(target_os = "linux")]
fn reset_reserved_signals() {
    let default_action = [0u64; 8];
    let signal_set_bytes = size_of::<u64>();
    let no_old_action = std::ptr::null_mut::<u64>();
    for signal in 32..=34 as libc::c_long {
        // SAFETY: `default_action` is larger than the kernel's struct, and all zeros is SIG_DFL.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                default_action.as_ptr(),
                no_old_action,
                signal_set_bytes,
            )
        };
    }
}

fn unblock_signals() {
    let mut empty_set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set before `pthread_sigmask` reads it.
    unsafe {
        libc::sigemptyset(empty_set.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, empty_set.as_ptr(), ptr::null_mut());
    }
}
