//! Starting threads. Windows has no signal mask to inherit, and no SIGPIPE.

use std::io;
use std::thread::{Builder, JoinHandle};

#[derive(Clone, Copy)]
pub struct ThreadContext;

impl ThreadContext {
    pub fn of_this_thread() -> Self {
        Self
    }

    /// Starts a detached thread.
    pub fn spawn(self, name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        spawn(name, work).map(drop)
    }
}

pub fn without_sigpipe<T>(write: impl FnOnce() -> T) -> T {
    write()
}

pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    // This stack is no smaller than MSVC's linker or MinGW's gives an ordinary thread.
    Builder::new().name(name.into()).stack_size(2 * 1024 * 1024).spawn(work)
}
