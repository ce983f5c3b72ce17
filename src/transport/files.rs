//! The files that settings name, which are read again while the worker runs.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::config::{complaint, refuse_utf16};
use crate::error::Error;

/// How long a beat waits for a file or a lookup when there is an earlier result to fall back on.
pub const RELOAD_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct NamedFile {
    key: &'static str,
    path: PathBuf,
}

impl NamedFile {
    pub fn new(key: &'static str, folder: &Path, path: &Option<String>) -> Option<Self> {
        Some(Self { key, path: folder.join(path.as_ref()?) })
    }

    /// The error leaves out the path, which may be the secret itself, in the wrong setting.
    pub fn error(&self, why: impl std::fmt::Display) -> Error {
        complaint(self.key, why)
    }

    /// The error finishes a sentence that begins with the setting's name.
    pub fn read(&self, max_bytes: u64) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        File::open(&self.path)
            .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
            .map_err(|error| format!("cannot be read: {error}"))?;
        if bytes.len() as u64 > max_bytes {
            return Err(format!("is larger than {} KiB", max_bytes / 1024));
        }
        refuse_utf16(&bytes)?;
        // Some editors begin a file with a byte order mark.
        Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
    }
}
