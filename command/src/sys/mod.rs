//! The calls for processes, process groups and signals that need `unsafe` or differ by platform.

pub mod peer;
mod socket_address;
pub mod user;

use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::{io, ptr};

use rustix::process::Pid;
use synapsys::Worker;

pub use self::socket_address::socket_address;
use crate::orphans::guard_entry::GuardEntry;

/// No Unix has a signal with a higher number.
const MAX_SIGNAL: i32 = 128;

#[derive(Clone, Copy)]
pub struct Session {
    /// The leader's pid is the id of the session and of its first group, also after the leader has ended.
    pub leader: Pid,
}

/// What became of a signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Sent,
    /// The process belongs to another user.
    Refused,
    Gone,
}

pub fn signal_process(pid: i32, signal: i32) -> Delivery {
    if pid > 1 { kill(pid, signal) } else { Delivery::Gone }
}

/// Counts as sent if any member took the signal.
pub fn signal_group(group: i32, signal: i32) -> Delivery {
    // To `kill`, 0 means our own group, and -1 every process.
    if group > 1 { kill(-group, signal) } else { Delivery::Gone }
}

fn kill(target: i32, signal: i32) -> Delivery {
    // SAFETY: `kill` takes two numbers, and touches no memory.
    if unsafe { libc::kill(target, signal) } == 0 {
        Delivery::Sent
    } else if io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH) {
        Delivery::Gone
    } else {
        Delivery::Refused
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

/// Spawns a program that leads a session of its own and ignores every signal that it can, so that
/// what ends the command does not end it too.
pub fn spawn_ignoring_signals(mut command: Command) -> io::Result<Child> {
    let prepare = || {
        set_every_signal(libc::SIG_IGN);
        rustix::process::setsid()?;
        Ok(())
    };
    // SAFETY: between the fork and the exec, `prepare` makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare) };
    command.spawn()
}

/// Sets the name that `ps` and `pkill` go by, where that is not the first argument.
pub fn set_process_name(name: &str) {
    if cfg!(target_os = "linux") {
        let _ = std::fs::write("/proc/self/comm", name);
    }
}

/// Spawns a program as the leader of a new session, and so of a new process group. It is known to
/// the guard before it runs, and begins with no blocked or ignored signal.
pub fn spawn_as_session(mut command: Command, entry: GuardEntry) -> io::Result<Session> {
    let announce = entry.announcer();
    let prepare = move || {
        rustix::process::setsid()?;
        // SAFETY: the disposition is no function. Without it, a dead guard would kill the job.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        announce();
        set_every_signal(libc::SIG_DFL);
        #[cfg(target_os = "linux")]
        reset_reserved_signals();
        unblock_signals();
        Ok(())
    };
    // SAFETY: between the fork and the exec, `prepare` makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare) };
    // The supervisor reaps every child, so the `Child` is dropped without a wait.
    command.spawn().map(|child| Session { leader: Pid::from_child(&child) })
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
