//! The way of a job's output, from its pipes to Core and to the command's own streams.

pub mod backlog;
pub mod job_pipe;
pub mod local_output;
pub mod relay;
