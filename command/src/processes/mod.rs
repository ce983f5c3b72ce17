//! The processes of one launch: which they are, how they are stopped, and how they ended.

pub mod exit;
pub mod launch;
pub mod launch_processes;
pub mod membership;
pub mod proc_files;
pub mod process_table;
