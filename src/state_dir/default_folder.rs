//! The folder for a worker's files when `state-dir` is unset. Every call can block on the disk.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use super::place::{Place, SHORTAGE, naming, require};
use super::{file_names, stale_files};
use crate::config::Config;
use crate::sys::folders;

const RETRIES_WHEN_DENIED: u32 = 5;
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct DefaultFolder {
    pub(super) place: Place,
    stem: String,
}

impl DefaultFolder {
    /// Makes the first folder that is usable, and the lock file in it. The error says what is
    /// wrong with each place.
    pub fn find(config: &Config) -> Result<Self, String> {
        let mut reasons = Vec::new();
        for candidate in Self::candidates(config) {
            match candidate.make() {
                Ok(()) => return Ok(candidate),
                // This place is not at fault. If the shortage passed, a later one would be taken,
                // away from the record and the lock that the worker's other programs use.
                Err(error) if error.kind() == SHORTAGE => return Err(error.to_string()),
                Err(error) => reasons.push(error.to_string()),
            }
        }
        if reasons.is_empty() {
            reasons.push(format!("{} is not set", folders::HOME_VARIABLE));
        }
        Err(reasons.join("; "))
    }

    /// Returns the folders that `find` tries, in its order.
    pub(super) fn candidates(config: &Config) -> Vec<Self> {
        let stem = file_names::default_stem(config);
        Place::all(config).into_iter().map(|place| Self { place, stem: stem.clone() }).collect()
    }

    pub fn lock_path(&self) -> PathBuf {
        self.place.folder().join(&self.stem).with_extension("lock")
    }

    /// Makes the folder and the lock file if they are missing, and checks both.
    pub fn make(&self) -> io::Result<()> {
        let make = || self.place.make().and_then(|()| self.make_file("lock")).map(drop);
        // Under a umask that takes the owner's rights, what a sibling is making is shut for a
        // moment. Giving up at once would send the two to different folders.
        for _ in 0..RETRIES_WHEN_DENIED {
            match make() {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => sleep(RETRY_INTERVAL),
                made => return made,
            }
        }
        make()
    }

    /// Makes one of this worker's files if it is missing. One that exists keeps its time.
    pub fn make_file(&self, extension: &str) -> io::Result<PathBuf> {
        let path = self.lock_path().with_extension(extension);
        match folders::make_private_file(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => check_file(&path)?,
            made => made.map_err(naming(&path))?,
        }
        Ok(path)
    }

    /// Removes what other workers have left untouched for 30 days.
    pub fn remove_stale_files(&self) {
        stale_files::remove(&self.place.folder(), &self.stem);
    }
}

/// Checks that a file could be read and written, if it exists. It changes and locks nothing.
pub(super) fn check_file(path: &Path) -> io::Result<()> {
    let facts = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        facts => facts,
    };
    // Opening a pipe could wait for ever.
    require(path, facts.map(|facts| facts.is_file()), "is not a file")?;
    match File::options().read(true).write(true).open(path) {
        // The worker that owns the files may have renamed this one since.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        opened => opened.map(drop).map_err(naming(path)),
    }
}
