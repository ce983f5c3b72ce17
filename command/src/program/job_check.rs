//! Finds what would keep a job from being launched, as the job's user would meet it. `check` asks
//! before a launch, and a launch that has failed asks why.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::file::job_spec::{CommandLine, JobSpec};
use crate::program::interpreter::{Interpreter, interpreter_of, program_of_env};
use crate::program::job_command::ResolvedJob;
use crate::program::job_notes::likely_mistakes;
use crate::program::shell;
use crate::sys::user::{access_as, try_to_become};

/// The C library looks for a program here when `PATH` is unset.
const DEFAULT_SEARCH_PATH: &str = "/usr/bin:/bin";
/// A linker puts the loader's name near the start of a program.
const HEAD_BYTES: u64 = 64 * 1024;
/// An interpreter may be a script itself. Linux follows this many.
const MAX_INTERPRETERS: usize = 4;
/// A script may begin with one of these, which the shell does not look for in `PATH`.
const SHELL_WORDS: &str = ". : alias break case cd command continue echo eval exec exit export \
    false for getopts hash if kill local printf pwd read readonly return set shift source test times \
    trap true type ulimit umask unalias unset until wait while";

const NOT_EXECUTABLE: &str = "is not executable by the job's user";

pub struct Launchable {
    pub program: PathBuf,
    /// These may be wrong, but do not keep the job from being launched.
    pub notes: Vec<String>,
}

pub fn check_job(name: &str, spec: &JobSpec) -> Result<Launchable, String> {
    let job = ResolvedJob::new(spec, name, "0")?;
    let view = JobView { job: &job, dir: &spec.dir };
    let program = view.check_launch(spec)?;
    let mut notes = likely_mistakes(spec, &job.environment);
    if let CommandLine::Script(script) = &spec.command {
        match shell::syntax_error(script) {
            Ok(None) => {}
            Ok(Some(complaint)) => return Err(format!("its command does not parse: {complaint}")),
            Err(error) => return Err(format!("its command cannot be given to a shell: {error}")),
        }
        if let Some(word) = first_program(script) {
            match view.find(word.as_ref()) {
                Err(NOT_EXECUTABLE) if word.contains('/') => {
                    return Err(format!("its command begins with {word}, which {NOT_EXECUTABLE}"));
                }
                // The script may make the program, or do without it.
                Err(why) => notes.push(format!("its command begins with {word}, which {why}")),
                Ok(path) => view.check_interpreters(&path, MAX_INTERPRETERS)?,
            }
        }
    }
    Ok(Launchable { program, notes })
}

/// Puts a failed spawn into words. The system gives one number, whichever step it was that failed.
pub fn explain_failed_launch(name: &str, spec: &JobSpec, error: &io::Error) -> String {
    use libc::{EACCES, EINVAL, ELOOP, ENOENT, ENOTDIR, EPERM};
    let mut cause = None;
    if matches!(error.raw_os_error(), Some(EACCES | EINVAL | ELOOP | ENOENT | ENOTDIR | EPERM))
        && let Ok(job) = ResolvedJob::new(spec, name, "0")
    {
        cause = JobView { job: &job, dir: &spec.dir }.check_launch(spec).err();
    }
    let program = match &spec.command {
        CommandLine::Words(words) => &words[0],
        CommandLine::Script(_) => "the shell",
    };
    let cause = cause.unwrap_or_else(|| error.to_string());
    format!("cannot run {program} in {}: {cause}", spec.dir.display())
}

/// Adds what `check` knows to a run's reason, if that is the shell's status for a program that it
/// could not run.
pub fn explain_failed_script(name: &str, spec: &JobSpec, reason: String) -> String {
    let could_not_run =
        ["exit status 126", "exit status 127"].iter().any(|it| reason.starts_with(it));
    if !could_not_run || !matches!(spec.command, CommandLine::Script(_)) {
        return reason;
    }
    let causes = check_job(name, spec).map_or_else(|why| vec![why], |job| job.notes);
    [vec![reason], causes].concat().join("; ")
}

/// The files, as the job's user sees them from the job's folder.
struct JobView<'a> {
    job: &'a ResolvedJob,
    dir: &'a Path,
}

impl JobView<'_> {
    /// Goes through the steps of a launch in their order, and returns where the program is.
    fn check_launch(&self, spec: &JobSpec) -> Result<PathBuf, String> {
        if let (Some(user), Some(credentials)) = (&spec.user, &self.job.credentials) {
            let name = &user.name_or_number;
            try_to_become(credentials)
                .map_err(|error| format!("this command may not become its user {name}: {error}"))?;
        }
        if self.dir.try_exists().is_ok_and(|exists| !exists) {
            let has_tilde = self.dir.iter().any(|part| part.as_encoded_bytes().starts_with(b"~"));
            let hint = if has_tilde { "; `~` is not expanded" } else { "" };
            return Err(format!("its dir {} does not exist{hint}", self.dir.display()));
        }
        if !self.dir.is_dir() || !self.may(self.dir, Access::EXEC_OK) {
            let dir = self.dir.display();
            return Err(format!("its dir {dir} is not a folder that its user can enter"));
        }
        let program = &self.job.program;
        let path = self.find(program).map_err(|why| {
            let has_spaces = matches!(&spec.command, CommandLine::Words(it) if it[0].contains(' '));
            let hint = if has_spaces && why != NOT_EXECUTABLE {
                "; in an array, each word is a string of its own"
            } else {
                ""
            };
            format!("its program {} {why}{hint}", program.display())
        })?;
        self.check_interpreters(&path, MAX_INTERPRETERS)?;
        Ok(path)
    }

    /// Looks for a program as `execvp` does.
    fn find(&self, program: &Path) -> Result<PathBuf, &'static str> {
        if program.as_os_str().as_encoded_bytes().contains(&b'/') {
            return self.executable(program);
        }
        let search_path = self.job.environment.get(OsStr::new("PATH"));
        let search_path = search_path.map_or(DEFAULT_SEARCH_PATH.as_ref(), |it| it.as_os_str());
        let mut failure = Err("is not found in the job's PATH");
        for folder in std::env::split_paths(search_path) {
            let candidate = self.dir.join(folder).join(program);
            match self.executable(&candidate) {
                Ok(path) => return Ok(path),
                Err(why) if candidate.is_file() => failure = Err(why),
                Err(_) => {}
            }
        }
        failure
    }

    fn executable(&self, path: &Path) -> Result<PathBuf, &'static str> {
        let path = self.dir.join(path);
        match path.metadata() {
            Ok(found) if found.is_file() && self.may(&path, Access::EXEC_OK) => Ok(path),
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => Err("is not found"),
            _ => Err(NOT_EXECUTABLE),
        }
    }

    fn check_interpreters(&self, program: &Path, depth_left: usize) -> Result<(), String> {
        let mut head = Vec::new();
        // A binary need not be readable to be run, and then nothing more can be learnt.
        let _ = File::open(program).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
        let shown = program.display();
        let needs = |what: &str, path: &Path, why: &str| {
            format!("{shown} needs the {what} {}, which {why}", path.display())
        };
        match interpreter_of(&head) {
            None => Ok(()),
            Some(Interpreter::ScriptWithCrlf) => {
                Err(format!("the #! line of {shown} ends in CRLF; save it with Unix line endings"))
            }
            Some(Interpreter::Loader(path)) => {
                self.executable(path).map(drop).map_err(|why| needs("loader", path, why))
            }
            Some(Interpreter::Script { .. }) if depth_left == 0 => {
                Err(format!("{shown} is one of too many scripts that interpret each other"))
            }
            Some(Interpreter::Script { path, argument }) => {
                let found = self.executable(path).map_err(|why| needs("interpreter", path, why))?;
                if !self.may(program, Access::READ_OK) {
                    return Err(format!("the script {shown} is not readable by the job's user"));
                }
                if path.ends_with("env")
                    && let Some(name) = program_of_env(argument)
                {
                    let found = self.find(name).map_err(|why| needs("interpreter", name, why))?;
                    self.check_interpreters(&found, depth_left - 1)?;
                }
                self.check_interpreters(&found, depth_left - 1)
            }
        }
    }

    fn may(&self, path: &Path, mode: Access) -> bool {
        access_as(self.job.credentials.as_ref(), path, mode).is_ok()
    }
}

/// Returns the program that a script begins with, if that can be told without running it.
fn first_program(script: &str) -> Option<&str> {
    let is_plain = |word: &str| word.chars().all(|it| it.is_alphanumeric() || "_-+./".contains(it));
    let line = script.lines().map(str::trim).find(|it| !it.is_empty() && !it.starts_with('#'))?;
    let mut words = line.split([';', '|', '&']).next()?.split_whitespace();
    let word = words.find(|word| match word.split_once('=') {
        Some((name, value)) => name == "PATH" || !is_plain(name) || !is_plain(value),
        None => *word != "exec",
    })?;
    let is_function = words.next().is_some_and(|next| next.starts_with('('));
    let is_of_the_shell = SHELL_WORDS.split(' ').any(|it| it == word);
    (is_plain(word) && !is_function && !is_of_the_shell).then_some(word)
}

#[cfg(test)]
mod tests {
    use super::first_program;

    #[test]
    fn the_first_program_is_named_only_where_it_is_certain() {
        for script in ["dump shop", "dump|gzip", "# note\n\n A=1 exec dump; b"] {
            assert_eq!(first_program(script), Some("dump"), "{script}");
        }
        for script in ["cd a; b", "$A b", "PATH=a b", "A='b c' d", "f () { a; }", "(a)", "A=1"] {
            assert_eq!(first_program(script), None, "{script}");
        }
    }
}
