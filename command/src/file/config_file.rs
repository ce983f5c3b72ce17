//! Reads the TOML file. A failure names the file and the line, and never quotes the line, which
//! may hold the token.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use synapsys::{Job, ProcessType, SETTINGS, SettingKind, Worker};
use toml::de::DeTable;
use toml::{Spanned, Value};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use crate::failure::{Failure, FailureKind, Result};
use crate::file::job_spec::{JobSpec, Restart};
use crate::file::toml_values::{self, scalar_as_text};
use crate::terminal_text::escape;

const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;
/// The parser needs a kilobyte for a table that takes two bytes to write, so size is not enough.
const MAX_TABLES_AND_ARRAYS: usize = 250_000;
const MAX_TOKENS: usize = 2_000_000;
/// The parser's message may quote a key, which can be of any length.
const MAX_MESSAGE_CHARS: usize = 500;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The file as TOML gives it, with the position of each key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tables {
    #[serde(default)]
    worker: BTreeMap<Spanned<String>, Value>,
    #[serde(default)]
    jobs: BTreeMap<Spanned<String>, JobSpec>,
    #[serde(default)]
    control: Control,
}

/// The file as `status` and `stop` see it. Its other tables are passed over.
#[derive(Deserialize)]
struct ControlOnly {
    #[serde(default)]
    control: Control,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with the key socket")]
struct Control {
    #[serde(default, deserialize_with = "toml_values::path")]
    socket: Option<PathBuf>,
}

/// A file that has been read and checked. Its relative paths have been made absolute.
#[derive(Default)]
pub struct ConfigFile {
    /// The path as it was given.
    pub path: PathBuf,
    /// This keeps the links in the path, so that a reload follows one that has been moved.
    absolute_path: PathBuf,
    /// The values of `[worker]`, by key. Each is valid on its own, but they may conflict.
    pub settings: BTreeMap<String, String>,
    pub jobs: BTreeMap<String, Arc<JobSpec>>,
    pub control_socket: Option<PathBuf>,
    /// The number of the line on which each setting is given.
    setting_lines: BTreeMap<String, usize>,
    /// The number of the line on which each job's table begins.
    job_lines: BTreeMap<String, usize>,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::named(path)?.read_from(path)
    }

    /// Reads the file that has this one's path now, for a reload.
    pub fn read_again(&self) -> Result<Self> {
        let (path, absolute_path) = (self.path.clone(), self.absolute_path.clone());
        // A FIFO would hold up the supervisor's loop.
        if absolute_path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(self.failure_at(None, "is not a regular file"));
        }
        Self { path, absolute_path, ..Self::default() }.read_from(&self.absolute_path)?.with_jobs()
    }

    fn named(path: &Path) -> Result<Self> {
        let absolute_path =
            path::absolute(logical_working_folder().unwrap_or_default().join(path))?;
        Ok(Self { path: path.into(), absolute_path, ..Self::default() })
    }

    fn folder(&self) -> PathBuf {
        self.absolute_path.parent().map(Path::to_owned).unwrap_or_default()
    }

    fn read_from(self, source: &Path) -> Result<Self> {
        let mut file = self;
        let text = read_text(source).map_err(|why| file.failure_at(None, why))?;
        let tables: Tables = file.parse(&text)?;
        let folder = file.folder();
        let lines = Lines::of(&text);
        file.control_socket = tables.control.socket.map(|socket| folder.join(socket));
        // This worker is never started. It is given each setting and job so that the library's
        // rules for them need not be repeated here.
        let validator = Worker::new("");
        for (key, value) in tables.worker {
            let line = lines.number_at(key.span().start);
            file.add_setting(&validator, &folder, key.get_ref(), &value, line)
                .map_err(|why| file.failure_at(Some(line), why))?;
        }
        for (name, mut spec) in tables.jobs {
            let line = lines.number_at(name.span().start);
            spec.dir = folder.join(&spec.dir);
            for path in &mut spec.env_files {
                *path = folder.join(&path);
            }
            file.add_job(&validator, name.get_ref(), spec, line)
                .map_err(|why| file.failure_at(Some(line), why))?;
        }
        Ok(file)
    }

    /// Reads the file for `synapsys run`, where a file with no job is probably a mistake.
    pub fn read_with_jobs(path: &Path) -> Result<Self> {
        Self::read(path)?.with_jobs()
    }

    fn with_jobs(self) -> Result<Self> {
        if self.jobs.is_empty() {
            return Err(self.failure_at(None, "there is no job; add a [jobs.NAME] table"));
        }
        Ok(self)
    }

    /// Reads only `[control]`, so the other tables may be wrong, even in their syntax.
    pub fn read_control_socket(path: &Path) -> Result<Option<PathBuf>> {
        let file = Self::named(path)?;
        let text = read_text(path).map_err(|why| file.failure_at(None, why))?;
        let socket = match file.parse::<ControlOnly>(&text) {
            Ok(tables) => tables.control.socket,
            Err(failure) => Some(recover_control_socket(&text).ok_or(failure)?),
        };
        Ok(socket.map(|socket| file.folder().join(socket)))
    }

    fn parse<T: DeserializeOwned>(&self, text: &str) -> Result<T> {
        if is_too_intricate(text) {
            return Err(self.failure_at(None, "has too many tables, keys, values or lines"));
        }
        toml::from_str(text).map_err(|error| {
            let line = error.span().map(|span| Lines::of(text).number_at(span.start));
            // serde speaks of fields, where TOML and the manual speak of keys.
            let why = error
                .message()
                .replace("unknown field", "unknown key")
                .replace("missing field", "missing key");
            self.failure_at(line, format_args!("{:.MAX_MESSAGE_CHARS$}", why.trim()))
        })
    }

    fn add_setting(
        &mut self,
        validator: &Worker,
        folder: &Path,
        key: &str,
        value: &Value,
        line: usize,
    ) -> std::result::Result<(), String> {
        let key = key.trim().to_lowercase();
        let Some(mut value) = scalar_as_text(value) else {
            return Err(format!("{key:.32} must be a string, a whole number or a boolean"));
        };
        validator.set(&key, &value).map_err(|error| error.to_string())?;
        if value.trim().is_empty() {
            // An empty value leaves the setting unset.
            return Ok(());
        }
        if is_path(&key, &value) {
            let path = folder.join(value.trim());
            value = path.to_str().ok_or("the file's folder is not UTF-8")?.into();
        }
        // TOML allows two keys that differ only in letter case.
        if self.settings.contains_key(&key) {
            return Err(format!("{key} is given twice"));
        }
        self.settings.insert(key.clone(), value);
        self.setting_lines.insert(key, line);
        Ok(())
    }

    fn add_job(
        &mut self,
        validator: &Worker,
        name: &str,
        spec: JobSpec,
        line: usize,
    ) -> std::result::Result<(), String> {
        validator.register(Job::hosted(name, spec.kind)).map_err(|error| error.to_string())?;
        if spec.restart != Restart::Never && spec.kind != ProcessType::Endless {
            return Err(format!("job \"{name}\" has restart, which is for endless jobs only"));
        }
        // The library trims a name too, and its events must find the job.
        self.jobs.insert(name.trim().into(), Arc::new(spec));
        self.job_lines.insert(name.trim().into(), line);
        Ok(())
    }

    /// Returns the number of the line that gives a setting, if the file gives it.
    pub fn line_of_setting(&self, key: &str) -> Option<usize> {
        self.setting_lines.get(key).copied()
    }

    /// Makes a failure that points to a job's table.
    pub fn failure_at_job(&self, name: &str, why: impl Display) -> Failure {
        self.failure_at(self.job_lines.get(name).copied(), why)
    }

    /// Makes a failure that points to a line, or else to the whole file.
    pub fn failure_at(&self, line: Option<usize>, why: impl Display) -> Failure {
        let path = self.path.display();
        let message = match line {
            Some(line) => format!("{path}:{line}: {why}"),
            None => format!("{path}: {why}"),
        };
        Failure::new(FailureKind::BadSetting, escape(&message))
    }
}

/// Finds the socket's path in a file that has errors, unless one is on the path's own line.
fn recover_control_socket(text: &str) -> Option<PathBuf> {
    if is_too_intricate(text) {
        return None;
    }
    // The parser gives up at some errors, such as a key with no value, so it gets a second start.
    socket_despite_errors(text).or_else(|| {
        let is_header = |line: &&str| line.trim_start().starts_with("[control]");
        let rest: String = text.split_inclusive('\n').skip_while(|it| !is_header(it)).collect();
        socket_despite_errors(&rest)
    })
}

fn socket_despite_errors(text: &str) -> Option<PathBuf> {
    let (tables, errors) = DeTable::parse_recoverable(text);
    let socket = tables.get_ref().get("control")?.get_ref().get("socket")?;
    let lines = Lines::of(text);
    let line = lines.number_at(socket.span().start);
    if errors.iter().filter_map(|it| it.span()).any(|span| lines.number_at(span.start) == line) {
        return None;
    }
    toml_values::as_path(&socket.get_ref().as_str()?.into())
}

/// Returns the working folder as the shell's `cd` named it, with its links, if `PWD` is still true.
fn logical_working_folder() -> Option<PathBuf> {
    let folder = PathBuf::from(std::env::var_os("PWD")?);
    let (named, actual) = (folder.metadata().ok()?, Path::new(".").metadata().ok()?);
    let is_same = (named.dev(), named.ino()) == (actual.dev(), actual.ino());
    (is_same && folder.is_absolute()).then_some(folder)
}

/// Counts what the parser would build, without building it.
fn is_too_intricate(text: &str) -> bool {
    use TokenKind::{Dot, LeftCurlyBracket, LeftSquareBracket};
    let mut tables_and_arrays = 0;
    Source::new(text).lex().enumerate().any(|(tokens, token)| {
        if matches!(token.kind(), Dot | LeftCurlyBracket | LeftSquareBracket) {
            tables_and_arrays += 1;
        }
        tokens > MAX_TOKENS || tables_and_arrays > MAX_TABLES_AND_ARRAYS
    })
}

fn is_path(key: &str, value: &str) -> bool {
    let is_off = key == "state-dir" && value.trim().eq_ignore_ascii_case("off");
    !is_off && SETTINGS.iter().any(|it| it.key == key && it.kind == SettingKind::Path)
}

fn read_text(path: &Path) -> std::result::Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    // The size is checked first, because the limit may have cut a character in two.
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err("is larger than 16 MiB".into());
    }
    synapsys::embed::refuse_utf16(&bytes)?;
    let text = String::from_utf8(bytes).map_err(|_| "is not valid UTF-8; save it as UTF-8")?;
    Ok(text.trim_start_matches(BYTE_ORDER_MARK).into())
}

/// Where a text's lines end, found once for all of its jobs.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self(memchr::memchr_iter(b'\n', text.as_bytes()).collect())
    }

    /// Returns the number of the line, counted from 1, that holds the byte at `offset`.
    fn number_at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|&end| end < offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse<T: DeserializeOwned>(text: &str) -> std::result::Result<T, String> {
        let file = ConfigFile { path: "f".into(), ..ConfigFile::default() };
        file.parse(text).map_err(|failure| failure.message)
    }

    #[test]
    fn control_can_be_read_where_the_other_tables_are_wrong() {
        let text = "[jobs.a]\ntype = 1\n[junk]\n[control]\nsocket = 's'";
        assert!(parse::<Tables>(text).is_err());
        assert_eq!(parse::<ControlOnly>(text).unwrap().control.socket, Some("s".into()));
    }

    #[test]
    fn the_socket_is_recovered_from_errors_on_other_lines() {
        let control = "[control]\nsocket = 's'\n";
        for junk in ["oops\n", "a = 'b\n", "[jobs.a\n", "a = 1\na = 2\n", "= =\n", "<<<<<<< HEAD\n"]
        {
            for text in [format!("{junk}{control}"), format!("{control}{junk}")] {
                assert_eq!(recover_control_socket(&text), Some("s".into()), "{text}");
            }
        }
        for line in ["socket = 's", "socket = s", "socket = 's' t", "socket = ''", "sock = 's'"] {
            assert_eq!(recover_control_socket(&format!("[control]\n{line}\n")), None, "{line}");
        }
    }

    #[test]
    fn a_bad_value_is_located_and_not_quoted() {
        for key in ["restart = 'secret'", "user = ['secret']", "env-file = [['secret']]"] {
            let text = format!("[jobs.a]\ntype = 'endless'\ncommand = 'a'\n{key}");
            let why = parse::<Tables>(&text).err().unwrap();
            assert!(why.starts_with("f:4: ") && !why.contains("secret"), "{why}");
        }
    }

    #[test]
    fn as_many_jobs_as_the_library_takes_are_not_too_intricate() {
        let job = "[jobs.a]\ntype = 'endless'\ncommand = ['a', 'b']\nenv = { A = 'c.d' }\n\n";
        assert!(!is_too_intricate(&job.repeat(30_000)));
    }
}
