//! Clients on Windows, where `taskkill` finds a process's children.

use std::io;
use std::process::{Child, Command};

pub const ENDING_SIGNALS: &[i32] = signal_hook::consts::TERM_SIGNALS;

pub fn spawn(mut command: Command) -> io::Result<Child> {
    command.spawn()
}

pub fn kill_with_children(child: &mut Child) {
    // Windows gives no other process this id while `child` is held.
    let _ = Command::new("taskkill").args(["/F", "/T", "/PID", &child.id().to_string()]).output();
    let _ = child.kill();
}

/// Windows gives an orphan no new parent, so none can be found.
pub struct Orphans;

impl Orphans {
    pub fn adopt() -> Self {
        Self
    }

    pub fn kill(self) {}
}

pub fn can_see_ports() -> bool {
    false
}

pub fn listening_ports(_: &Child) -> Vec<u16> {
    Vec::new()
}
