//! One worker's files in `state-dir`. Every call here can block on the disk.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use super::record::{self, Decoded, Record};
use crate::log::Log;
use crate::sys::{self, FileLock};

const MAX_RECORD_BYTES: u64 = 256 * 1024 * 1024;

pub struct Files {
    /// The other files' paths differ from this one only in their extension.
    lock_path: PathBuf,
    lock: FileLock,
    /// Locks on files that have been deleted. They are kept, as siblings may still wait on those.
    old_locks: Vec<FileLock>,
    /// The record, open for appending. There is none before the first rewrite.
    journal: Option<File>,
}

impl Files {
    pub fn open(lock_path: PathBuf) -> io::Result<Self> {
        Ok(Self { lock: open_lock(&lock_path)?, lock_path, old_locks: Vec::new(), journal: None })
    }

    pub fn record_path(&self) -> PathBuf {
        self.file("record")
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.lock_path.with_extension(extension)
    }

    /// Takes the lock and reads the record. It gives `None` while another worker is the owner.
    pub fn try_to_own(&mut self, log: &Log) -> io::Result<Option<Record>> {
        if !self.lock.try_lock()? {
            return Ok(None);
        }
        // A lock on a file that has been deleted would keep out nobody who comes later.
        if !self.lock.is_at(&self.lock_path) {
            self.lock = open_lock(&self.lock_path)?;
            return self.try_to_own(log);
        }
        self.read(log).map(Some).inspect_err(|_| self.lock.unlock())
    }

    fn read(&self, log: &Log) -> io::Result<Record> {
        let mut bytes = Vec::new();
        let file = File::open(self.record_path());
        let record = match file.and_then(|file| file.take(MAX_RECORD_BYTES).read_to_end(&mut bytes))
        {
            Err(error) if error.kind() == ErrorKind::NotFound => Record::new(),
            Err(error) => return Err(error),
            Ok(_) => match record::decode(&bytes) {
                Decoded::Whole(record) => record,
                Decoded::Newer(format) => {
                    return Err(io::Error::other(format!(
                        "its record has format {format}, from a newer version; this one reads format {}",
                        record::FORMAT
                    )));
                }
                Decoded::Damaged(readable) => self.set_aside(readable, log)?,
            },
        };
        // A folder that cannot be written must fail now, and not at the first start.
        File::create(self.file("new")).and_then(|_| fs::remove_file(self.file("new")))?;
        Ok(record)
    }

    fn set_aside(&self, readable: Record, log: &Log) -> io::Result<Record> {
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

    /// It is false if a file has been deleted under the owner.
    pub fn is_intact(&self) -> bool {
        let is_record = |journal| sys::host::is_same_file(journal, &self.record_path());
        self.lock.is_at(&self.lock_path) && self.journal.as_ref().is_none_or(is_record)
    }

    /// Replaces the record in one step, and must_sync it.
    pub fn rewrite(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.journal = None;
        if !self.lock.is_at(&self.lock_path) {
            let lock = open_lock(&self.lock_path)?;
            if !lock.try_lock()? {
                return Err(io::Error::other(
                    "its lock was deleted, and another worker has the new one",
                ));
            }
            self.old_locks.push(std::mem::replace(&mut self.lock, lock));
        }
        self.replace_record(bytes)?;
        // It is opened again, since on Windows a rename can change a file's identity.
        self.journal = Some(File::options().append(true).open(self.record_path())?);
        Ok(())
    }

    fn replace_record(&self, bytes: &[u8]) -> io::Result<()> {
        let mut draft = File::create(self.file("new"))?;
        draft.write_all(bytes)?;
        draft.sync_data()?;
        drop(draft);
        fs::rename(self.file("new"), self.record_path())?;
        self.lock_path.parent().map_or(Ok(()), sys::host::sync_folder)
    }

    /// A `rewrite` must have come first.
    pub fn append(&mut self, bytes: &[u8], must_sync: bool) -> io::Result<()> {
        let journal = self.journal.as_mut().ok_or(ErrorKind::NotFound)?;
        journal.write_all(bytes)?;
        if must_sync { journal.sync_data() } else { Ok(()) }
    }

    /// A stale record would mislead the next owner more than none.
    pub fn discard_record(&mut self) {
        self.journal = None;
        if self.lock.is_at(&self.lock_path) {
            let _ = fs::remove_file(self.record_path());
            let _ = fs::remove_file(self.file("new"));
        }
    }
}

fn open_lock(path: &Path) -> io::Result<FileLock> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    FileLock::open(path)
}
