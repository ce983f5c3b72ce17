//! What a platform provides: launching a client, killing it with its children, and its ports.

#[cfg(unix)]
mod proc_files;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;
