//! What a job runs, and as whom: its command line, its shell, its user and its environment.

pub mod env_file;
pub mod interpreter;
pub mod job_check;
pub mod job_command;
pub mod job_environment;
pub mod job_notes;
pub mod job_user;
pub mod pipelines;
pub mod shell;
