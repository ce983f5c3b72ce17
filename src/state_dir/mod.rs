//! The files in `state-dir`: a lock that says which worker is the owner, and a record of its runs.
//!
//! A disk can take seconds, or hang. So a change to the record is made in memory (`state.rs`), and
//! a thread of its own takes it to the disk (`writer.rs`).

mod default_folder;
mod files;
pub mod record;
mod state;
mod writer;

pub use state::{Durability, FolderKind, LONGEST_DISK_WAIT, Position, SharedRecord};
pub use writer::OpenFiles;
