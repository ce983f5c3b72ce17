//! `synapsys check`, which prints a line for each thing that must be right, and changes nothing.

use std::io::Write;
use std::path::Path;

use synapsys::Step;

use crate::control::socket_file;
use crate::diagnosis::{self, WARNING};
use crate::failure::{Failure, Result};
use crate::file::config_file::ConfigFile;
use crate::file::settings;
use crate::program::job_check::check_job;
use crate::sys;
use crate::terminal_text::escape;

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
        print_line(label, subject, &text);
    }
}

fn print_line(label: &str, subject: &str, text: &str) {
    // `println!` would panic if stdout is closed.
    let _ = writeln!(std::io::stdout(), "{label:4}  {}: {}", escape(subject), escape(text));
}

/// Without a path, the environment alone gives the settings.
pub fn run(path: Option<&Path>) -> Result {
    sys::user::allow_waiting_for_children();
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
        let subject = format!("job {name}");
        match check_job(name, spec) {
            Ok(job) => {
                let place = format!("{} in {}", job.program.display(), spec.dir.display());
                checklist.print(&subject, Ok(place));
                for note in job.notes {
                    print_line("note", &subject, &note);
                }
            }
            Err(why) => checklist.print(&subject, Err(file.failure_at_job(name, why))),
        }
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
