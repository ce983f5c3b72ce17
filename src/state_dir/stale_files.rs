//! Clears the default folder of the files of workers that are long gone.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::file_names::{EXTENSIONS, default_stem_of};
use crate::sys::FileLock;

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A worker's files go together or not at all. An error leaves them for a later start.
pub fn remove(folder: &Path, own_stem: &str) {
    let mut files_by_stem = BTreeMap::<String, Vec<PathBuf>>::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if let Some(stem) = entry.file_name().to_str().and_then(default_stem_of) {
            files_by_stem.entry(stem.into()).or_default().push(entry.path());
        }
    }
    files_by_stem.remove(own_stem);
    for (stem, files) in files_by_stem {
        remove_if_stale(&folder.join(stem), &files);
    }
}

fn remove_if_stale(stem: &Path, files: &[PathBuf]) {
    let are_stale = || files.iter().all(|path| is_stale_file(path));
    if !are_stale() {
        return;
    }
    // The lock is held throughout, so that no worker becomes the owner of half of its files.
    let Some(_lock) = take_lock(&stem.with_extension("lock")) else { return };
    let jobs = stem.with_extension("jobs");
    let are_jobs_running = files.contains(&jobs) && take_lock(&jobs).is_none();
    // An owner may have come and gone before the lock was taken.
    if !are_jobs_running && are_stale() {
        // The lock file is the last of these.
        for extension in EXTENSIONS {
            let _ = fs::remove_file(stem.with_extension(extension));
        }
    }
}

fn is_stale_file(path: &Path) -> bool {
    let facts = path.symlink_metadata().ok().filter(fs::Metadata::is_file);
    let age = facts.and_then(|facts| facts.modified().ok()?.elapsed().ok());
    age.is_some_and(|age| age > KEPT_FOR)
}

fn take_lock(path: &Path) -> Option<FileLock> {
    let lock = FileLock::open(path).ok()?;
    (lock.try_lock().ok()? && lock.is_at(path)).then_some(lock)
}
