//! `synapsys check`: a line for each thing that must be right.

use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use synapsys::{Step, Worker};

use crate::failure::{Class, Failure, Result};
use crate::file::File;
use crate::job::Job;
use crate::settings;

#[derive(Default)]
struct Report {
    first_failure: Option<Failure>,
}

impl Report {
    fn line(&mut self, subject: &str, outcome: Result<String>) {
        let (verdict, words) = match outcome {
            Ok(words) if subject == "warning" => ("note", words),
            Ok(words) => ("ok", words),
            Err(failure) => {
                self.first_failure.get_or_insert_with(|| failure.clone());
                ("FAIL", failure.1)
            }
        };
        let _ = writeln!(std::io::stdout(), "{verdict:4}  {subject}: {words}");
    }
}

pub fn run(path: Option<&Path>) -> Result {
    let (file, mut report) =
        (path.map(File::read).transpose()?.unwrap_or_default(), Report::default());
    let found = path.map(|path| format!("{}; jobs: {}", path.display(), file.jobs.len()));
    report.line("file", Ok(found.unwrap_or("none, so only the environment counts".into())));
    for (name, job) in &file.jobs {
        report.line(
            &format!("job {name}"),
            check_job(job).map_err(|why| file.job_complaint(name, why)),
        );
    }
    match settings::worker(&file) {
        Ok(worker) => {
            if let Some(folder) = worker.config()?.state_dir {
                report.line(
                    "state-dir",
                    check_state_dir(folder.as_ref()).map_err(|it| settings::locate(&file, it)),
                );
            }
            findings(&file, &worker).for_each(|(subject, outcome)| report.line(subject, outcome));
        }
        Err(failure) => report.line("settings", Err(failure)),
    }
    report.first_failure.map_or(Ok(()), Err)
}

/// The settings, and each step of the way to Core up to the first that fails.
pub fn findings(
    file: &File,
    worker: &Worker,
) -> impl Iterator<Item = (&'static str, Result<String>)> {
    worker.diagnose().into_iter().map(|(step, outcome)| {
        let subject = match step {
            Step::Settings => "settings",
            Step::Lookup => "name lookup",
            Step::Connection => "connection",
            Step::Tls => "TLS",
            Step::Core => "Core",
            Step::Token => "token",
            _ => "warning",
        };
        let classed = |error: synapsys::Error| match step {
            Step::Token => Failure(Class::Token, error.to_string()),
            _ => settings::locate(file, error),
        };
        (subject, outcome.map_err(classed))
    })
}

fn check_job(job: &Job) -> std::result::Result<String, String> {
    if !job.dir.is_dir() || access(&job.dir, Access::EXEC_OK).is_err() {
        return Err(format!("its dir {} is not a folder that can be entered", job.dir.display()));
    }
    let search = job.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
    let search = search.unwrap_or("/usr/bin:/bin".into());
    let program = job.program();
    // Joining an absolute path gives that path.
    let mut places =
        std::env::split_paths(&search).map(|folder| job.dir.join(folder).join(&program));
    let found =
        places.find(|path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok());
    let found = found
        .ok_or(format!("its program {} is not found, or not executable", program.display()))?;
    Ok(format!("{} in {}", found.display(), job.dir.display()))
}

/// Without making it, or taking its lock.
fn check_state_dir(folder: &Path) -> Result<String> {
    let folder = std::path::absolute(folder)?;
    let nearest = folder.ancestors().find(|it| it.exists()).unwrap_or(&folder);
    if nearest.is_dir() && access(nearest, Access::WRITE_OK | Access::EXEC_OK).is_ok() {
        return Ok(format!("{} can be written", folder.display()));
    }
    let why = format!(
        "state-dir (SYNAPSYS_STATE_DIR) cannot be used: {} is not a writable folder",
        nearest.display()
    );
    Err(Failure(Class::Setting, why))
}
