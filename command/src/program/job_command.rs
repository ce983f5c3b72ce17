//! Describes one launch of a job to the system: its program, user, folder and environment.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use synapsys::Run;

use crate::file::job_spec::{CommandLine, JobSpec};
use crate::program::job_environment::{self, Environment};
use crate::program::job_user::UserSetting;
use crate::program::shell;
use crate::sys::user::{Credentials, enter_as};

/// What a job's table comes to at this moment, with its user looked up and its files read.
pub struct ResolvedJob {
    /// A name without a slash is left to be looked up in the job's `PATH`.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub environment: Environment,
    /// This is `None` if the job has no `user`.
    pub credentials: Option<Credentials>,
}

impl ResolvedJob {
    pub fn new(spec: &JobSpec, name: &str, run_id: &str) -> Result<Self, String> {
        let user = spec.user.as_ref().map(UserSetting::user).transpose()?;
        if let Some(user) = user.filter(|it| it.credentials.needs_missing_cap_kill()) {
            let name = &user.name;
            return Err(format!("this command needs CAP_KILL to stop a job of the user {name}"));
        }
        let mut environment = job_environment::build(spec, user, name, run_id)?;
        let mut arguments = match &spec.command {
            CommandLine::Words(words) => words.clone(),
            CommandLine::Script(script) => shell::command_line(script, &mut environment)
                .map_err(|error| format!("no shell can be started: {error}"))?,
        };
        let program = arguments.remove(0);
        let program = if program.contains('/') { spec.dir.join(program) } else { program.into() };
        Ok(Self {
            program,
            arguments,
            environment,
            credentials: user.map(|it| it.credentials.clone()),
        })
    }
}

/// The caller adds stdout and stderr. If the job has a `user`, its uid and gid are returned
/// too: it must own those two to open `/dev/stdout` and `/dev/stderr`.
pub fn build_command(spec: &JobSpec, run: &Run) -> io::Result<(Command, Option<(u32, u32)>)> {
    let run_id = run.id().unwrap_or(0).to_string();
    let job = ResolvedJob::new(spec, run.name(), &run_id).map_err(io::Error::other)?;
    let stdin = match File::open("/dev/null") {
        Ok(null) => Stdio::from(null),
        // A bare container may have no /dev. A pipe that is closed at once reads as empty too.
        Err(_) => Stdio::piped(),
    };
    let owner = job.credentials.as_ref().map(|user| (user.uid, user.gid));
    let mut command = Command::new(job.program);
    command.args(job.arguments).env_clear().envs(job.environment).stdin(stdin);
    enter_as(&mut command, job.credentials, &spec.dir)?;
    Ok((command, owner))
}
