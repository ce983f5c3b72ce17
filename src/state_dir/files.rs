//! One worker's files in `state-dir`. Every call here can block on the disk.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::default_folder::DefaultFolder;
use super::place::naming;
use super::record::{self, Decoded, Record};
use crate::log::Log;
use crate::sys::{self, FileLock};

const MAX_RECORD_BYTES: u64 = 256 * 1024 * 1024;

/// What the last owner left.
#[derive(Default)]
pub struct Previous {
    pub record: Record,
    /// When it last touched the lock. Only an owner of the default folder does that.
    pub last_alive: Option<SystemTime>,
}

pub struct Files {
    /// The other files' paths differ from this one only in their extension.
    lock_path: PathBuf,
    /// There is none if `state-dir` names the folder.
    default_folder: Option<DefaultFolder>,
    lock: FileLock,
    /// Locks on files that have been deleted. They are kept, as siblings may still wait on those.
    old_locks: Vec<FileLock>,
    /// The record, open for appending. There is none if the next write must be a rewrite.
    journal: Option<File>,
    journal_bytes: usize,
    /// The file is rewritten before it would outgrow this.
    rewrite_at: usize,
    /// The default folder's record could not be read, so it is left as it is, and none is kept.
    is_record_left_alone: bool,
}

impl Files {
    pub fn open(lock_path: PathBuf, default_folder: Option<DefaultFolder>) -> io::Result<Self> {
        Ok(Self {
            lock: open_lock(&lock_path, default_folder.as_ref())?,
            lock_path,
            default_folder,
            old_locks: Vec::new(),
            journal: None,
            journal_bytes: 0,
            rewrite_at: 0,
            is_record_left_alone: false,
        })
    }

    pub fn default_folder(&self) -> Option<&DefaultFolder> {
        self.default_folder.as_ref()
    }

    pub fn record_path(&self) -> PathBuf {
        self.file("record")
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.lock_path.with_extension(extension)
    }

    /// Takes the lock and reads the record. It gives `None` while another worker is the owner.
    pub fn try_to_own(&mut self, log: &Log) -> io::Result<Option<Previous>> {
        if !self.lock.try_lock().map_err(naming(&self.lock_path))? {
            return Ok(None);
        }
        // A lock on a file that has been deleted would keep out nobody who comes later.
        if !self.lock.is_at(&self.lock_path) {
            self.lock = open_lock(&self.lock_path, self.default_folder())?;
            return self.try_to_own(log);
        }
        let last_alive = self.last_sign_of_life();
        (self.journal, self.is_record_left_alone) = (None, false);
        let record = match self.read(log) {
            Ok(record) => record,
            // The lock alone still makes one worker of several siblings.
            Err(error) if self.default_folder.is_some() => {
                log.warn(format_args!("going on without a record of runs: {error}"));
                self.is_record_left_alone = true;
                Record::new()
            }
            Err(error) => {
                self.lock.unlock();
                return Err(error);
            }
        };
        self.touch_lock();
        Ok(Some(Previous { record, last_alive }))
    }

    fn last_sign_of_life(&self) -> Option<SystemTime> {
        let lock = self.lock_path.metadata().ok()?;
        let last_change = self.record_path().metadata().ok()?.modified().ok()?;
        // A lock that was made after the record's last change was never its owner's.
        let is_new = lock.created().is_ok_and(|created| created > last_change);
        let touched = lock.modified().ok()?;
        Some(if is_new { touched.min(last_change) } else { touched })
    }

    fn read(&mut self, log: &Log) -> io::Result<Record> {
        let (path, mut bytes) = (self.record_path(), Vec::new());
        let read =
            File::open(&path).and_then(|file| file.take(MAX_RECORD_BYTES).read_to_end(&mut bytes));
        let record = match read.map(|_| record::decode(&bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Record::new(),
            Err(error) => return Err(naming(&path)(error)),
            Ok(Decoded::Whole(record)) => {
                // A rewrite syncs first, so the first change would be slow to reach the file.
                self.journal = File::options().append(true).open(&path).ok();
                self.journal_bytes = bytes.len();
                self.rewrite_at = rewrite_threshold(record::encode(&record).len());
                record
            }
            Ok(Decoded::Damaged(readable)) => self.set_aside(readable, log)?,
            Ok(Decoded::Newer(format)) => {
                return Err(io::Error::other(format!(
                    "{} has format {format}, from a newer version; this one reads format {}",
                    path.display(),
                    record::FORMAT
                )));
            }
        };
        // A named folder that cannot be written must fail now, and not at the first start.
        if self.default_folder.is_none() {
            drop(self.create("new")?);
            fs::remove_file(self.file("new")).map_err(naming(&self.file("new")))?;
        }
        Ok(record)
    }

    fn set_aside(&self, readable: Record, log: &Log) -> io::Result<Record> {
        let aside = self.file("damaged");
        fs::copy(self.record_path(), &aside).map_err(naming(&aside))?;
        self.replace_record(&record::encode(&readable))?;
        log.warn(format_args!(
            "the record in state-dir is damaged, and was set aside as {}; processes that could still be read from it: {}",
            aside.display(),
            readable.len()
        ));
        Ok(readable)
    }

    /// In the default folder, the lock's time tells the next owner when this one was last alive.
    pub fn touch_lock(&self) {
        if self.default_folder.is_some()
            && let Ok(file) = File::options().write(true).open(&self.lock_path)
        {
            let _ = file.set_modified(SystemTime::now());
        }
    }

    /// It is false if a file has been deleted under the owner.
    pub fn is_intact(&self) -> bool {
        let is_record = |journal| sys::host::is_same_file(journal, &self.record_path());
        self.lock.is_at(&self.lock_path) && self.journal.as_ref().is_none_or(is_record)
    }

    /// If the lock has been deleted, takes a new one. Returns false if another worker was first,
    /// and then this one holds none.
    pub fn keep_lock(&mut self) -> io::Result<bool> {
        if self.lock.is_at(&self.lock_path) {
            return Ok(true);
        }
        let lock = open_lock(&self.lock_path, self.default_folder())?;
        let is_ours = lock.try_lock()?;
        self.old_locks.push(std::mem::replace(&mut self.lock, lock));
        if !is_ours {
            self.old_locks.clear();
            self.journal = None;
        }
        Ok(is_ours)
    }

    /// Replaces the record in one step, and syncs it.
    pub fn rewrite(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.journal = None;
        if self.is_record_left_alone {
            return Ok(());
        }
        self.replace_record(bytes)?;
        (self.journal_bytes, self.rewrite_at) = (bytes.len(), rewrite_threshold(bytes.len()));
        // It is opened again, since on Windows a rename can change a file's identity.
        self.journal = Some(File::options().append(true).open(self.record_path())?);
        Ok(())
    }

    fn replace_record(&self, bytes: &[u8]) -> io::Result<()> {
        // With no record to lose, the bytes go straight to their place, and a crash during the sync
        // finds them there.
        let has_record = self.record_path().symlink_metadata().is_ok();
        let mut file = self.create(if has_record { "new" } else { "record" })?;
        file.write_all(bytes)?;
        file.sync_data()?;
        drop(file);
        if has_record {
            fs::rename(self.file("new"), self.record_path())
                .map_err(naming(&self.record_path()))?;
        }
        self.lock_path.parent().map_or(Ok(()), sys::host::sync_folder)
    }

    fn create(&self, extension: &str) -> io::Result<File> {
        let path = self.file(extension);
        let file = File::create(&path).map_err(naming(&path))?;
        if self.default_folder.is_some() {
            sys::host::restrict_to_owner(&path)?;
        }
        Ok(file)
    }

    pub fn can_append(&self, bytes: usize) -> bool {
        self.journal.is_some() && self.journal_bytes + bytes <= self.rewrite_at
    }

    /// Ask `can_append` first.
    pub fn append(&mut self, bytes: &[u8], must_sync: bool) -> io::Result<()> {
        self.journal_bytes += bytes.len();
        let journal = self.journal.as_mut().ok_or(ErrorKind::NotFound)?;
        journal.write_all(bytes)?;
        if must_sync { journal.sync_data() } else { Ok(()) }
    }

    /// A stale record would mislead the next owner more than none.
    pub fn discard_record(&mut self) {
        self.journal = None;
        if self.lock.is_at(&self.lock_path) && !self.is_record_left_alone {
            let _ = fs::remove_file(self.record_path());
            let _ = fs::remove_file(self.file("new"));
        }
    }
}

/// The file may grow to twice its size, and by 256 KiB at least.
fn rewrite_threshold(bytes: usize) -> usize {
    bytes + bytes.max(256 * 1024)
}

fn open_lock(path: &Path, default_folder: Option<&DefaultFolder>) -> io::Result<FileLock> {
    match (default_folder, path.parent()) {
        (Some(folder), _) => folder.make()?,
        (None, Some(folder)) => fs::create_dir_all(folder).map_err(naming(folder))?,
        (None, None) => {}
    }
    let lock = FileLock::open(path).map_err(naming(path))?;
    if default_folder.is_some() {
        sys::host::restrict_to_owner(path)?;
    }
    Ok(lock)
}
