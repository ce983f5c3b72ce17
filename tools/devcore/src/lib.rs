//! A stand-in for Synapsys Core, for development only.

pub mod beat;
pub mod conform;
pub mod model;
pub mod operator;
pub mod server;
pub mod store;
pub mod trouble;
mod writer;
