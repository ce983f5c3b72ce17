//! The names of a worker's files in the default folder: `NAME@HASH.EXTENSION`.
//!
//! A `state-dir` may name that very folder. The names of its files never hold an `@`, so the two
//! kinds do not meet.

use crate::config::{Config, fnv1a, readable_name};
use crate::sys::host::machine_name;

/// Each kind of file that a worker may have. `jobs` is the command's.
pub const EXTENSIONS: [&str; 5] = ["record", "new", "damaged", "jobs", "lock"];

/// Core's URL goes only into the hash, since its path may be a secret.
pub fn default_stem(config: &Config) -> String {
    let name = config.worker_name.as_deref().unwrap_or_default();
    let core = config.core_url.as_ref().map(ToString::to_string).unwrap_or_default();
    let identity = format!("{name}\0{core}\0{}", machine_name());
    format!("{}@{:016x}", readable_name(name), fnv1a(identity.as_bytes()))
}

/// Returns the stem, if this is the name of some worker's file in the default folder.
pub fn default_stem_of(file_name: &str) -> Option<&str> {
    let (stem, extension) = file_name.split_once('.')?;
    let (name, hash) = stem.split_once('@')?;
    let is_hash = hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_hash && readable_name(name) == name && EXTENSIONS.contains(&extension)).then_some(stem)
}
