//! The files in `state-dir`: a lock that says which worker is the owner, and a record of its runs.
//!
//! A disk can take seconds, or hang. So a change to the record is made in memory (`state.rs`), and
//! a thread of its own takes it to the disk (`writer.rs`).
//!
//! After a write that fails, or takes over a second, the stale record is removed if it can be, and
//! nothing waits for the disk until it works again. A record that has grown is replaced by way of a
//! rename. The owner touches its lock once a minute, which tells the next how long it was down. A
//! child that it forked does not prolong the lock, which on Windows is on the file's first byte.

mod default_folder;
mod file_names;
mod files;
pub mod inspection;
mod place;
pub mod record;
mod stale_files;
mod state;
mod writer;

pub use default_folder::DefaultFolder;
pub use state::{Durability, FolderKind, LONGEST_DISK_WAIT, Position, SharedRecord};
pub use writer::OpenFiles;
