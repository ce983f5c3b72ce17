//! What keeps a job from running on, beside its resumed self, after the command has died.

pub mod guard;
pub mod guard_entry;
pub mod guard_message;
pub mod guard_pipe;
pub mod guard_process;
pub mod jobs_lock;
pub mod launch_notes;
pub mod leftovers;
