//! Says whether a worker could use its files. Nothing is made, changed or locked.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::default_folder::{DefaultFolder, check_file};
use super::file_names::EXTENSIONS;
use super::place::{naming, nearest_existing, require};
use super::record::{self, Decoded};
use crate::config::Config;
use crate::sys::folders;

/// What the search for the default folder would come to.
#[derive(Default)]
pub struct Forecast {
    /// The folder that would be used, if any is usable.
    pub folder: Option<PathBuf>,
    /// Why each better one would not be.
    pub passed_over: Vec<io::Error>,
    /// The worker's own files that it could not use, in any of those folders.
    pub unusable_files: Vec<io::Error>,
}

pub fn forecast_default_folder(config: &Config) -> Forecast {
    let mut forecast = Forecast::default();
    for candidate in DefaultFolder::candidates(config) {
        let (folder, lock_path) = (candidate.place.folder(), candidate.lock_path());
        if let Err(error) = candidate.place.check().and_then(|()| check_folder(&folder)) {
            forecast.passed_over.push(error);
            continue;
        }
        forecast.unusable_files.extend(unusable_files(&lock_path));
        if check_file(&lock_path).is_ok() {
            forecast.folder = Some(folder);
            break;
        }
    }
    forecast
}

/// Checks that the folder could be made and written.
pub fn check_folder(folder: &Path) -> io::Result<()> {
    let existing = nearest_existing(folder);
    require(existing, Ok(existing.is_dir()), "is not a folder")?;
    folders::check_writable(existing).map_err(naming(existing))
}

/// Returns an error, which names it, for each of a worker's files that exists but cannot be used.
pub fn unusable_files(lock_path: &Path) -> Vec<io::Error> {
    let check = |extension| check_file(&lock_path.with_extension(extension)).err();
    let errors: Vec<_> = EXTENSIONS.into_iter().filter_map(check).collect();
    if errors.is_empty() {
        return check_format(&lock_path.with_extension("record")).err().into_iter().collect();
    }
    errors
}

/// A damaged record passes, since a worker sets that aside and goes on.
fn check_format(path: &Path) -> io::Result<()> {
    let decoded = record::decode(&fs::read(path).unwrap_or_default());
    require(path, Ok(!matches!(decoded, Decoded::Newer(_))), "is from a newer version")
}
