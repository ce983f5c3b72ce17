//! Processes, groups and signals.

use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, ptr};

use rustix::process::Pid;
use synapsys::Worker;

use crate::guard::Ward;

/// Above every signal of every Unix.
const SIGNALS: i32 = 129;

#[derive(Clone, Copy)]
pub struct Group(pub Pid);

impl Group {
    /// Returns whether it has any member. Signal 0 only asks that.
    pub fn signal(self, signal: i32) -> bool {
        // SAFETY: it takes two numbers, and touches no memory.
        let sent = unsafe { libc::killpg(self.0.as_raw_nonzero().get(), signal) };
        sent == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
    }
}

/// Undoes what the command may have inherited, and makes it the parent of its jobs' orphans.
pub fn prepare_to_supervise() {
    unblock_signals();
    let listed = std::fs::read_dir("/dev/fd").map(|entries| {
        entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
    });
    let open: Vec<RawFd> = listed.unwrap_or_else(|_| (0..1024).collect());
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: it takes numbers, touches no memory, and fails for one that is not open.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

/// `None` in the child, which is in a session of its own and deaf to every signal that allows it.
pub fn fork_guard() -> io::Result<Option<Pid>> {
    // SAFETY: the caller has one thread, so the child inherits no lock that is held.
    let child = unsafe { libc::fork() };
    if child < 0 {
        return Err(io::Error::last_os_error());
    } else if child == 0 {
        let _ = rustix::process::setsid();
        set_every_signal(libc::SIG_IGN);
        // Another name, so that `pkill -9 synapsys` spares it.
        #[cfg(target_os = "linux")]
        // SAFETY: the name is a static string.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, c"job-guard".as_ptr())
        };
    }
    Ok(Pid::from_raw(child))
}

/// For the guard, which must not run the command's destructors.
pub fn exit_at_once() -> ! {
    // SAFETY: it touches no memory, and does not return.
    unsafe { libc::_exit(0) }
}

/// The program leads a new session, and begins with no blocked or ignored signal.
pub fn spawn_as_group(mut command: Command, ward: Ward) -> io::Result<Group> {
    let prepare = move || {
        rustix::process::setsid()?;
        ward.enrol();
        set_every_signal(libc::SIG_DFL);
        #[cfg(target_os = "linux")]
        reset_reserved_signals();
        unblock_signals();
        Ok(())
    };
    // SAFETY: between the fork and the exec, `prepare` makes only async-signal-safe calls.
    unsafe { command.pre_exec(prepare) };
    // The supervisor reaps every child, so this handle is not needed for that.
    command.spawn().map(|child| Group(Pid::from_child(&child)))
}

pub fn event_descriptor(worker: &Worker) -> synapsys::Result<BorrowedFd<'_>> {
    // SAFETY: the descriptor lasts as long as the worker.
    worker.event_pollable().map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
}

fn set_every_signal(disposition: libc::sighandler_t) {
    for signal in 1..SIGNALS {
        // SAFETY: the disposition is no function, and a number that is no signal only fails.
        unsafe { libc::signal(signal, disposition) };
    }
}

/// The C library refuses to touch its own signals, yet its `posix_spawn` leaves them ignored.
#[cfg(target_os = "linux")]
fn reset_reserved_signals() {
    let default = [0u64; 8];
    let no_old_action = std::ptr::null_mut::<u64>();
    for signal in 32..=34 as libc::c_long {
        // SAFETY: `default` is larger than the kernel's action, which is SIG_DFL when all zeros.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                default.as_ptr(),
                no_old_action,
                size_of::<u64>(),
            )
        };
    }
}

fn unblock_signals() {
    let mut none = MaybeUninit::uninit();
    // SAFETY: sigemptyset initialises the set.
    unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
    }
}
