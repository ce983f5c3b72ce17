//! The JSON of a beat and of its reply.

pub mod reply;
pub mod reply_body;
pub mod request;
#[cfg(test)]
mod tests;
