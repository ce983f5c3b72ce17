//! The settings. A value set in code beats the environment, which beats the default.
//!
//! To add a setting, give it a field in `resolved.rs` and a row in `table.rs`.

mod core_url;
mod encoding;
mod environment;
mod logging;
mod messages;
mod overrides;
mod parse;
mod resolved;
mod show;
mod spelling;
mod table;
#[cfg(test)]
mod tests;
mod token;
mod view;

pub use core_url::CoreUrl;
pub use encoding::refuse_utf16;
pub use environment::Environment;
pub use logging::{Level, LogTarget};
pub use messages::complaint;
pub use overrides::Overrides;
pub use parse::{QUOTED, is_quoted};
pub use resolved::Config;
pub(crate) use resolved::{StateDirChoice, fnv1a, readable_name};
pub use table::{SETTINGS, Setting, SettingKind};
pub use token::Token;
