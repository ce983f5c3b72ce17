//! The guard: a small process that kills every job's processes if the command dies.
//!
//! A command that gets SIGKILL cannot stop its jobs, and its successor would run them a second
//! time. So the guard reads a pipe whose other end only the command keeps. The kernel closes that
//! end however the command dies, and the guard takes the end of the pipe as its order.
//!
//! It is this program under another name, so that `pkill -9 -f synapsys` spares it.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crate::orphans::guard_message::GuardMessage;
use crate::processes::launch_processes::LaunchProcesses;
use crate::processes::proc_files::read_table;
use crate::sys;

const NAME: &str = "job-guard";
/// The guard gives up after this long, since a process may hang in the kernel.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(2);
const KILL_INTERVAL: Duration = Duration::from_millis(2);

/// Starts a guard, which keeps `lock_socket` open. Returns it, and the pipe for its messages.
pub fn spawn(lock_socket: &UnixStream) -> io::Result<(Child, PipeWriter)> {
    // The first still works when an upgrade has replaced the file, and the last without `/proc`.
    let programs = [
        Some(PathBuf::from("/proc/self/exe")),
        std::env::current_exe().ok(),
        std::env::args_os().next().map(PathBuf::from),
    ];
    let mut result = Err(io::ErrorKind::NotFound.into());
    for program in programs.iter().flatten() {
        result = result.or_else(|_| spawn_from(program, lock_socket));
    }
    result.map_err(|error| io::Error::new(error.kind(), format!("cannot start {NAME}: {error}")))
}

fn spawn_from(program: &Path, lock_socket: &UnixStream) -> io::Result<(Child, PipeWriter)> {
    let (messages, to_guard) = io::pipe()?;
    let (mut from_guard, readiness) = io::pipe()?;
    let mut command = Command::new(program);
    command.arg0(NAME).stdin(messages).stderr(readiness);
    command.stdout(lock_socket.as_fd().try_clone_to_owned()?);
    let mut child = sys::spawn_ignoring_signals(command)?;
    let mut answer = [0; NAME.len()];
    if from_guard.read_exact(&mut answer).is_ok() && answer == NAME.as_bytes() {
        return Ok((child, to_guard));
    }
    let _ = child.kill();
    Err(io::Error::other(format!("it ended with {}", child.wait()?)))
}

pub fn is_this_process() -> bool {
    std::env::args_os().next().is_some_and(|name| name == NAME)
}

/// The guard's `main`.
pub fn serve() -> io::Result<()> {
    sys::set_process_name(NAME);
    let pipe = PipeReader::from(io::stdin().as_fd().try_clone_to_owned()?);
    io::stderr().write_all(NAME.as_bytes())?;
    kill_all(list_launches_until_closed(pipe));
    Ok(())
}

/// Returns the launches that were still listed when the command ended.
fn list_launches_until_closed(mut pipe: PipeReader) -> Vec<LaunchProcesses> {
    let mut launches = HashMap::<u64, LaunchProcesses>::new();
    while let Some((number, message)) = GuardMessage::receive(&mut pipe) {
        match message {
            GuardMessage::Leader(id) => launches.entry(number).or_default().set_leader(id),
            GuardMessage::Descendant(id) => launches.entry(number).or_default().add(id),
            GuardMessage::Remove => _ = launches.remove(&number),
        }
    }
    launches.into_values().collect()
}

/// Returns when nothing is left that it may signal, so that the lock is not released before then.
fn kill_all(mut launches: Vec<LaunchProcesses>) {
    let began_at = Instant::now();
    let mut rounds = 0;
    // However slow the machine is, the round that suspends is followed by one that kills.
    while !launches.is_empty() && (rounds < 2 || began_at.elapsed() < KILL_TIMEOUT) {
        let table = read_table();
        launches.retain_mut(|processes| {
            processes.include_descendants();
            processes.look(&table);
            let was_sent = processes.kill();
            rounds == 0 || (was_sent && !processes.is_empty())
        });
        rounds += 1;
        std::thread::sleep(KILL_INTERVAL);
    }
}
