//! `synapsys check`, which prints a line for each thing that must be right, and changes nothing.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use rustix::fs::{Access, access};
use synapsys::Step;

use crate::config_file::ConfigFile;
use crate::control::socket_file;
use crate::diagnosis::{self, WARNING};
use crate::failure::{Failure, Result};
use crate::job_spec::JobSpec;
use crate::settings;

/// The C library looks for a program here when `PATH` is unset.
const DEFAULT_SEARCH_PATH: &str = "/usr/bin:/bin";

/// Prints the lines, and keeps the first failure, which decides the exit status.
#[derive(Default)]
struct Checklist {
    first_failure: Option<Failure>,
}

impl Checklist {
    fn print(&mut self, subject: &str, result: Result<String>) {
        let (label, text) = match result {
            Ok(text) if subject == WARNING => ("note", text),
            Ok(text) => ("ok", text),
            Err(failure) => {
                let text = failure.to_string();
                self.first_failure.get_or_insert(failure);
                ("FAIL", text)
            }
        };
        // `println!` would panic if stdout is closed.
        let _ = writeln!(std::io::stdout(), "{label:4}  {subject}: {text}");
    }
}

/// Without a path, the environment alone gives the settings.
pub fn run(path: Option<&Path>) -> Result {
    let (file, summary) = match path {
        Some(path) => {
            let file = ConfigFile::read(path)?;
            let summary = format!("{}; jobs: {}", path.display(), file.jobs.len());
            (file, summary)
        }
        None => (ConfigFile::default(), "none, so only the environment counts".into()),
    };
    let mut checklist = Checklist::default();
    checklist.print("file", Ok(summary));
    for (name, spec) in &file.jobs {
        let result = check_job(spec).map_err(|why| file.failure_at_job(name, why));
        checklist.print(&format!("job {name}"), result);
    }
    if let Some(socket) = &file.control_socket {
        let shown = socket.display().to_string();
        let result = socket_file::check_path(socket)
            .map_err(|why| file.failure_at(None, format!("cannot use {shown}: {why}")));
        checklist.print("control socket", result.map(|()| shown));
    }
    match settings::new_worker(&file) {
        Ok(worker) => {
            for (step, result) in worker.diagnose_state_dir() {
                let subject = if step == Step::Warning { WARNING } else { "state-dir" };
                checklist.print(subject, result.map_err(|it| settings::add_location(&file, it)));
            }
            for finding in diagnosis::diagnose(&file, &worker) {
                checklist.print(finding.subject, finding.result);
            }
        }
        Err(failure) => checklist.print("settings", Err(failure)),
    }
    match checklist.first_failure {
        Some(failure) => Err(failure),
        None => Ok(()),
    }
}

/// Checks that the job's folder can be entered, and looks for its program as a launch would.
fn check_job(spec: &JobSpec) -> std::result::Result<String, String> {
    let dir = spec.dir.display();
    if !spec.dir.is_dir() || access(&spec.dir, Access::EXEC_OK).is_err() {
        return Err(format!("its dir {dir} is not a folder that can be entered"));
    }
    let search_path = match spec.env.get("PATH") {
        Some(own) => OsString::from(own),
        None => std::env::var_os("PATH").unwrap_or(DEFAULT_SEARCH_PATH.into()),
    };
    let program = spec.program();
    for folder in std::env::split_paths(&search_path) {
        // Joining an absolute path gives that path, so this also finds a program with a slash.
        let candidate = spec.dir.join(folder).join(&program);
        if candidate.is_file() && access(&candidate, Access::EXEC_OK).is_ok() {
            return Ok(format!("{} in {dir}", candidate.display()));
        }
    }
    Err(format!("its program {} is not found, or not executable", program.display()))
}
