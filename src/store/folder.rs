//! One worker's files in `state-dir`. Every call here can block on the disk.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use super::record::{self, Decoded, Entries};
use crate::message::Log;
use crate::sys::{self, FileLock};

const MAX_RECORD_BYTES: u64 = 256 * 1024 * 1024;

/// The start of the names of a worker's files: readable, and its own on any file system.
fn stem(worker_name: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || character == '-';
    let plain = worker_name.chars().map(|it| if is_plain(it) { it } else { '_' });
    let fnv1a = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = worker_name.bytes().fold(0xcbf2_9ce4_8422_2325, fnv1a);
    format!("{}-{hash:016x}", plain.take(64).collect::<String>())
}

pub struct Folder {
    folder: PathBuf,
    stem: String,
    lock: FileLock,
    /// Of files that have been deleted. Siblings may still be waiting on those.
    old_locks: Vec<FileLock>,
    journal: Option<File>,
}

impl Folder {
    pub fn open(folder: &Path, worker_name: &str) -> io::Result<Self> {
        let stem = stem(worker_name);
        let lock = open_lock(folder, &stem)?;
        Ok(Self { folder: folder.into(), stem, lock, old_locks: Vec::new(), journal: None })
    }

    pub fn record_path(&self) -> PathBuf {
        self.file("record")
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(&self.stem).with_extension(extension)
    }

    /// `None` while another worker is the owner.
    pub fn try_to_own(&mut self, log: &Log) -> io::Result<Option<Entries>> {
        if !self.lock.try_lock()? {
            return Ok(None);
        } else if !self.lock.is_at(&self.file("lock")) {
            self.lock = open_lock(&self.folder, &self.stem)?;
            return self.try_to_own(log);
        }
        self.read(log).map(Some).inspect_err(|_| self.lock.unlock())
    }

    fn read(&self, log: &Log) -> io::Result<Entries> {
        let mut bytes = Vec::new();
        let file = File::open(self.record_path());
        let entries = match file
            .and_then(|file| file.take(MAX_RECORD_BYTES).read_to_end(&mut bytes))
        {
            Err(error) if error.kind() == ErrorKind::NotFound => Entries::new(),
            Err(error) => return Err(error),
            Ok(_) => match record::decode(&bytes) {
                Decoded::Whole(entries) => entries,
                Decoded::Newer(format) => {
                    return Err(io::Error::other(format!(
                        "its record has format {format}, from a newer version; this one reads format {}",
                        record::FORMAT
                    )));
                }
                Decoded::Damaged(entries) => self.set_aside(entries, log)?,
            },
        };
        // A folder that cannot be written must fail now, and not at the first start.
        File::create(self.file("new")).and_then(|_| fs::remove_file(self.file("new")))?;
        Ok(entries)
    }

    fn set_aside(&self, readable: Entries, log: &Log) -> io::Result<Entries> {
        let aside = self.file("damaged");
        fs::copy(self.record_path(), &aside)?;
        self.replace_record(&record::encode(&readable))?;
        log.warn(format_args!(
            "the record in state-dir is damaged, and was set aside as {}; processes that could still be read from it: {}",
            aside.display(),
            readable.len()
        ));
        Ok(readable)
    }

    /// False if a file has been deleted under the owner.
    pub fn is_intact(&self) -> bool {
        let is_record = |journal| sys::host::is_same_file(journal, &self.record_path());
        self.lock.is_at(&self.file("lock")) && self.journal.as_ref().is_none_or(is_record)
    }

    /// Atomic, and synced.
    pub fn rewrite(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.journal = None;
        if !self.lock.is_at(&self.file("lock")) {
            let lock = open_lock(&self.folder, &self.stem)?;
            if !lock.try_lock()? {
                return Err(io::Error::other(
                    "its lock was deleted, and another worker has the new one",
                ));
            }
            self.old_locks.push(std::mem::replace(&mut self.lock, lock));
        }
        self.journal = Some(self.replace_record(bytes)?);
        Ok(())
    }

    fn replace_record(&self, bytes: &[u8]) -> io::Result<File> {
        let mut draft = File::create(self.file("new"))?;
        draft.write_all(bytes)?;
        draft.sync_data()?;
        fs::rename(self.file("new"), self.record_path())?;
        sys::host::sync_folder(&self.folder)?;
        Ok(draft)
    }

    /// After `rewrite`.
    pub fn append(&mut self, bytes: &[u8], syncs: bool) -> io::Result<()> {
        let journal = self.journal.as_mut().ok_or(ErrorKind::NotFound)?;
        journal.write_all(bytes)?;
        if syncs { journal.sync_data() } else { Ok(()) }
    }

    /// A stale record would mislead the next owner more than none.
    pub fn discard_record(&mut self) {
        self.journal = None;
        if self.lock.is_at(&self.file("lock")) {
            let _ = fs::remove_file(self.record_path());
            let _ = fs::remove_file(self.file("new"));
        }
    }
}

fn open_lock(folder: &Path, stem: &str) -> io::Result<FileLock> {
    fs::create_dir_all(folder)?;
    FileLock::open(&folder.join(stem).with_extension("lock"))
}
