//! The library's own messages. Logging one never blocks, because another thread delivers it.

mod backlog;
mod filter;
mod format;
mod hidden_tokens;
mod thread;

pub use backlog::Backlog;
pub use filter::Log;
pub use format::{PREFIX, for_stderr, one_line};
pub use hidden_tokens::HiddenTokens;
pub use thread::{LogThread, Logger};
