//! The control socket, through which `synapsys status` and `synapsys stop` reach a running command.
//!
//! It is served from the supervisor's loop and never blocks, so an answer shows that the loop turns.

pub mod client;
mod connection;
mod endpoint;
mod messages;
pub mod service;
mod socket_file;
mod status_text;
