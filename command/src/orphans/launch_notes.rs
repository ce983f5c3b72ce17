//! The contents of `STEM.jobs`: which processes a successor must kill if the guard could not.
//!
//! The lines have one length, so that each can be written or blanked alone. They are never synced,
//! since no job outlives the machine.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::processes::process_table::ProcessIdentity;

const LINE_BYTES: usize = 256;
const MAX_JOB_BYTES: usize = 100;

#[derive(Debug, PartialEq)]
pub struct Note {
    pub process: ProcessIdentity,
    pub run_id: String,
    /// See [`job_word`].
    pub job: String,
}

impl Note {
    pub fn new(process: ProcessIdentity, run_id: &str, job: &str) -> Self {
        Self { process, run_id: run_id.into(), job: job_word(job) }
    }

    fn to_line(&self, scope: &str) -> String {
        let Self { process: ProcessIdentity { pid, started }, run_id, job } = self;
        format!("{scope} {pid} {started} {run_id} {job}")
    }

    fn from_line(line: &str, scope: &str) -> Option<Self> {
        let words: Vec<&str> = line.split_ascii_whitespace().collect();
        let [noted_scope, pid, started, run_id, job] = words.try_into().ok()?;
        let process = ProcessIdentity { pid: pid.parse().ok()?, started: started.parse().ok()? };
        (noted_scope == scope && process.pid > 1).then(|| Self {
            process,
            run_id: run_id.into(),
            job: job.into(),
        })
    }
}

/// Returns a job's name as one short word. Jobs that share it only wait for each other's leftovers.
pub fn job_word(name: &str) -> String {
    name.escape_default().map(|it| if it == ' ' { '_' } else { it }).take(MAX_JOB_BYTES).collect()
}

pub struct LaunchNotes {
    file: Arc<File>,
    /// The boot and the pid namespace.
    scope: String,
    /// The numbers of the lines that each launch has.
    lines_of: HashMap<u64, Vec<usize>>,
    blank_lines: BTreeSet<usize>,
    line_count: usize,
}

impl LaunchNotes {
    /// What an earlier command noted is kept under this launch number, until it is removed.
    pub const EARLIER: u64 = 0;

    /// Also returns the notes that are in the file. The caller must hold its lock.
    pub fn open(file: Arc<File>, scope: String) -> (Self, Vec<Note>) {
        let mut earlier = Vec::new();
        let mut line = [0; LINE_BYTES];
        let mut line_count = 0;
        while file.read_exact_at(&mut line, (line_count * LINE_BYTES) as u64).is_ok() {
            earlier.extend(Note::from_line(&String::from_utf8_lossy(&line), &scope));
            line_count += 1;
        }
        let lines_of = HashMap::from([(Self::EARLIER, (0..line_count).collect())]);
        (Self { file, scope, lines_of, blank_lines: BTreeSet::new(), line_count }, earlier)
    }

    pub fn add(&mut self, launch_number: u64, note: &Note) {
        let line = self.blank_lines.pop_first().unwrap_or(self.line_count);
        self.line_count = self.line_count.max(line + 1);
        self.lines_of.entry(launch_number).or_default().push(line);
        self.write(line, &note.to_line(&self.scope));
    }

    pub fn remove(&mut self, launch_number: u64) {
        let Some(lines) = self.lines_of.remove(&launch_number) else { return };
        if self.lines_of.is_empty() && self.file.set_len(0).is_ok() {
            self.blank_lines.clear();
            self.line_count = 0;
            return;
        }
        for line in lines {
            self.write(line, "");
            self.blank_lines.insert(line);
        }
    }

    fn write(&self, line: usize, text: &str) {
        let text = format!("{text:width$}\n", width = LINE_BYTES - 1);
        // A full disk must not stop a job. The library reports it, since its record is there too.
        let _ = self.file.write_all_at(text.as_bytes(), (line * LINE_BYTES) as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_fits_its_line_and_holds_only_in_its_own_scope() {
        let scope = format!("{}/pid:[4026531836]", "b".repeat(36));
        let process = ProcessIdentity { pid: i32::MAX, started: u64::MAX };
        let note = Note::new(process, &u64::MAX.to_string(), &"a b\né".repeat(99));
        let line = note.to_line(&scope);
        assert!(line.len() < LINE_BYTES);
        assert_eq!(Note::from_line(&line, "another boot"), None);
        assert_eq!(Note::from_line(&line, &scope), Some(note));
    }

    #[test]
    fn junk_names_no_process() {
        for line in ["", "s", "s x 5 1 a", "s 0 5 1 a", "s 1 5 1 a", "s -7 5 1 a"] {
            assert_eq!(Note::from_line(line, "s"), None);
        }
    }
}
