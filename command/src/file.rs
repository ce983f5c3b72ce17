//! Reads the TOML file. A complaint names the file and the line, and never quotes the line, which
//! may hold the token.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Read;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use synapsys::{ProcessType, SETTINGS, SettingKind, Worker};
use toml::{Spanned, Value};

use crate::failure::{Class, Failure, Result};
use crate::job::{self, Job};

const MAX_BYTES: u64 = 16 * 1024 * 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tables {
    #[serde(default)]
    worker: BTreeMap<Spanned<String>, Value>,
    #[serde(default)]
    jobs: BTreeMap<Spanned<String>, Job>,
}

#[derive(Default)]
pub struct File {
    path: PathBuf,
    /// Values by key, each valid on its own.
    pub settings: BTreeMap<String, String>,
    pub jobs: BTreeMap<String, Arc<Job>>,
    setting_lines: BTreeMap<String, usize>,
    job_lines: BTreeMap<String, usize>,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = Self { path: path.into(), ..Self::default() };
        let text = file.text()?;
        let line_at =
            |offset: usize| 1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count();
        let tables: Tables = toml::from_str(&text).map_err(|error| {
            let why = error
                .message()
                .replace("unknown field", "unknown key")
                .replace("missing field", "missing key");
            file.complaint(error.span().map(|span| line_at(span.start.min(text.len()))), why.trim())
        })?;
        let folder = path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        // The library is the judge of settings and names.
        let judge = Worker::new("");
        for (key, value) in tables.worker {
            let line = line_at(key.span().start);
            let added = file.add_setting(&judge, &folder, key.get_ref(), &value, line);
            added.map_err(|why| file.complaint(Some(line), why))?;
        }
        for (name, job) in tables.jobs {
            let line = line_at(name.span().start);
            let added = file.add_job(
                &judge,
                name.get_ref(),
                Job { dir: folder.join(&job.dir), ..job },
                line,
            );
            added.map_err(|why| file.complaint(Some(line), why))?;
        }
        Ok(file)
    }

    /// For `run`, to which a file without jobs is more likely a mistake than a wish.
    pub fn read_with_jobs(path: &Path) -> Result<Self> {
        let file = Self::read(path)?;
        match file.jobs.is_empty() {
            true => Err(file.complaint(None, "there is no job; add a [jobs.NAME] table")),
            false => Ok(file),
        }
    }

    fn text(&self) -> Result<String> {
        let mut text = String::new();
        std::fs::File::open(&self.path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text))
            .map_err(|error| self.complaint(None, format_args!("cannot be read: {error}")))?;
        if text.len() as u64 > MAX_BYTES {
            return Err(self.complaint(None, "is larger than 16 MiB"));
        }
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    fn add_setting(
        &mut self,
        judge: &Worker,
        folder: &Path,
        key: &str,
        value: &Value,
        line: usize,
    ) -> std::result::Result<(), String> {
        let key = key.trim().to_lowercase();
        let value = job::text(value)
            .ok_or(format!("{key:.32} must be a string, a whole number or a boolean"))?;
        judge.set(&key, &value).map_err(|error| error.to_string())?;
        let is_path = SETTINGS.iter().any(|it| it.key == key && it.kind == SettingKind::Path);
        let value = match value.trim() {
            "" => return Ok(()),
            path if is_path => {
                folder.join(path).to_str().ok_or("the file's folder is not UTF-8")?.into()
            }
            _ => value,
        };
        self.settings.insert(key.clone(), value);
        match self.setting_lines.insert(key.clone(), line) {
            Some(_) => Err(format!("{key} is given twice")),
            None => Ok(()),
        }
    }

    fn add_job(
        &mut self,
        judge: &Worker,
        name: &str,
        job: Job,
        line: usize,
    ) -> std::result::Result<(), String> {
        judge.register(synapsys::Job::hosted(name, job.kind)).map_err(|error| error.to_string())?;
        if job.restart && job.kind != ProcessType::Endless {
            return Err(format!("job \"{name}\" has restart, which is for endless jobs only"));
        }
        self.jobs.insert(name.trim().into(), job.into());
        self.job_lines.insert(name.trim().into(), line);
        Ok(())
    }

    /// Adds the line, if the failure is about a setting that was taken from this file.
    pub fn locate(&self, failure: Failure, is_from_file: impl Fn(&str) -> bool) -> Failure {
        let key = failure.1.split(' ').next().filter(|key| is_from_file(key));
        match key.and_then(|key| self.setting_lines.get(key)) {
            Some(&line) => self.complaint(Some(line), failure),
            None => failure,
        }
    }

    pub fn job_complaint(&self, name: &str, why: impl Display) -> Failure {
        self.complaint(self.job_lines.get(name).copied(), why)
    }

    fn complaint(&self, line: Option<usize>, why: impl Display) -> Failure {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        Failure(Class::Setting, format!("{}{line}: {why}", self.path.display()))
    }
}
