//! Kills what an earlier command has left running, because its guard was killed with it.

use std::time::{Duration, Instant};

use crate::orphans::launch_notes::{Note, job_word};
use crate::processes::launch_processes::LaunchProcesses;
use crate::processes::proc_files::{ProcessScan, has_variable, read_table};
use crate::processes::process_table::ProcessTable;

/// The pause between two looks doubles up to this, since some processes cannot be killed.
const MAX_PAUSE: Duration = Duration::from_secs(1);

pub struct Leftovers {
    /// Each has the word for its job.
    launches: Vec<(String, LaunchProcesses)>,
    began_at: Instant,
    next_look_at: Instant,
}

impl Leftovers {
    pub fn find(notes: Vec<Note>) -> Self {
        let scan = ProcessScan::default();
        let launches = (notes.into_iter())
            .filter_map(|note| identify(&note, scan.table()).map(|found| (note.job, found)))
            .collect();
        Self { launches, began_at: Instant::now(), next_look_at: Instant::now() }
    }

    pub fn is_empty(&self) -> bool {
        self.launches.is_empty()
    }

    pub fn has_job(&self, name: &str) -> bool {
        let word = job_word(name);
        self.launches.iter().any(|(job, _)| *job == word)
    }

    pub fn kill_if_due(&mut self) {
        if self.is_empty() || Instant::now() < self.next_look_at {
            return;
        }
        // The first round only suspends them.
        for _ in 0..2 {
            let table = read_table();
            self.launches.retain_mut(|(_, processes)| {
                processes.look(&table);
                processes.kill();
                !processes.is_empty()
            });
        }
        self.next_look_at = Instant::now() + self.began_at.elapsed().min(MAX_PAUSE);
    }
}

/// A note may be months old, so nothing is taken for the job's without proof.
fn identify(note: &Note, table: &ProcessTable) -> Option<LaunchProcesses> {
    let pid = note.process.pid;
    let mut processes = LaunchProcesses::default();
    processes.include_descendants();
    match table.get(pid) {
        Some(process) if process.id != note.process => return None,
        Some(process) if process.session == pid => processes.set_leader(note.process),
        Some(_) => processes.add(note.process),
        None => {
            // A session whose leader has ended may be that of a later user of the pid.
            let variable = format!("SYNAPSYS_RUN_ID={}", note.run_id);
            table.session(pid).iter().find(|it| has_variable(it.id.pid, &variable))?;
            processes.set_leader(note.process);
        }
    }
    Some(processes)
}
