//! Every call to the platform. What is Linux-only has a POSIX path beside it.

pub mod doorbell;
pub mod fd;
pub mod fork;
pub mod futex;
pub mod host;
pub mod thread;
