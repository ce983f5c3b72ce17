//! The TOML file: reading it, and what it says.

pub mod config_file;
pub mod job_spec;
pub mod reload;
pub mod settings;
pub mod toml_values;
