//! Reads the jobs again, on SIGHUP. A run that is under way keeps the job that it began with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use synapsys::{Job, Level, Worker};

use crate::file::config_file::ConfigFile;
use crate::file::job_spec::JobSpec;
use crate::terminal_text::escape;

/// Brings `jobs`, and the worker's registrations, into line with what the file says now.
/// `file_at_start` gave the settings that are in force. A bad file changes nothing, and gives
/// `None`. The names of the jobs that are new or have changed are added to `changed`.
pub fn reload_jobs(
    worker: &Worker,
    file_at_start: &ConfigFile,
    jobs: &mut BTreeMap<String, Arc<JobSpec>>,
    changed: &mut BTreeSet<String>,
) -> Option<ConfigFile> {
    let log = |level, message: &str| {
        let _ = worker.log(level, escape(message));
    };
    let file = match file_at_start.read_again() {
        Ok(file) => file,
        Err(why) => {
            log(Level::Error, &format!("nothing was reloaded: {why}"));
            return None;
        }
    };
    if file.settings != file_at_start.settings {
        log(Level::Warning, "[worker] has changed, which needs a restart");
    }
    jobs.retain(|name, _| {
        let is_in_file = file.jobs.contains_key(name);
        if !is_in_file {
            let _ = worker.remove(name);
        }
        is_in_file
    });
    for (name, spec) in file.jobs.clone() {
        match jobs.get_mut(&name) {
            Some(current) if current.kind != spec.kind => log(
                Level::Warning,
                &format!("the type of job \"{name}\" has changed, which needs a restart"),
            ),
            Some(current) if *current == spec => {}
            Some(current) => {
                *current = spec;
                changed.insert(name);
            }
            None => match worker.register(Job::hosted(&name, spec.kind)) {
                Ok(()) => {
                    changed.insert(name.clone());
                    jobs.insert(name, spec);
                }
                Err(error) => log(Level::Error, &error.to_string()),
            },
        }
    }
    log(Level::Info, &format!("reloaded {}; jobs: {}", file.path.display(), jobs.len()));
    Some(file)
}
