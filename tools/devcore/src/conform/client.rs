//! One launch of the client under test, with a home of its own.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::sys;

pub const WORKER_NAME: &str = "conform-worker";
pub const TOKEN: &str = "conform-token";
/// A failure quotes this much of the end of the client's output, which fits a short backtrace.
const QUOTED_BYTES: u64 = 1000;

pub fn events_file(folder: &Path) -> PathBuf {
    folder.join("events")
}

/// It is killed at the drop, with its children.
pub struct Client {
    child: Child,
    output_file: PathBuf,
}

impl Client {
    /// `words` is the program and its arguments. All that the client leaves goes in `folder`.
    pub fn launch(words: &[OsString], folder: &Path, core_url: &str) -> io::Result<Self> {
        let (home, state) = (folder.join("home"), folder.join("state"));
        let temporary = folder.join("tmp");
        for each in [&home, &state, &temporary] {
            fs::create_dir(each)?;
        }
        File::create(events_file(folder))?;
        let output_file = folder.join("output");
        let output = File::create(&output_file)?;

        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| !leads_elsewhere(name)))
            .envs([("HOME", &home), ("USERPROFILE", &home)])
            .envs([("XDG_STATE_HOME", &state), ("LOCALAPPDATA", &state)])
            .env("TMPDIR", &temporary)
            .env("SYNAPSYS_CORE_URL", core_url)
            .env("SYNAPSYS_CORE_TOKEN", TOKEN)
            .env("SYNAPSYS_WORKER_NAME", WORKER_NAME)
            .env("SYNAPSYS_HEARTBEAT_INTERVAL", "1s")
            .env("SYNAPSYS_REQUEST_TIMEOUT", "1s")
            .env("PROBE_EVENTS", events_file(folder))
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output);
        Ok(Self { child: sys::spawn(command)?, output_file })
    }

    /// If the client has ended, says how, and what it printed last.
    pub fn ending(&mut self) -> Option<String> {
        let status = self.child.try_wait().ok()??;
        Some(format!("the client ended ({status}){}", self.last_words()))
    }

    /// Returns a clause that quotes the end of the client's output, if it has any.
    pub fn last_words(&self) -> String {
        let tail = self.read_output_tail().unwrap_or_default();
        match String::from_utf8_lossy(&tail).trim() {
            "" => String::new(),
            text => format!(", and it last printed {text:?}"),
        }
    }

    fn read_output_tail(&self) -> io::Result<Vec<u8>> {
        let mut file = File::open(&self.output_file)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(QUOTED_BYTES)))?;
        let mut tail = Vec::new();
        file.take(QUOTED_BYTES).read_to_end(&mut tail)?;
        Ok(tail)
    }

    pub fn listening_ports(&self) -> Vec<u16> {
        sys::listening_ports(&self.child)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        sys::kill_with_children(&mut self.child);
        let _ = self.child.wait();
    }
}

/// The tester's own settings could send the client to a real Core, a proxy or a real record.
fn leads_elsewhere(variable: &OsStr) -> bool {
    let name = variable.to_string_lossy().to_uppercase();
    name.starts_with("SYNAPSYS")
        || name.ends_with("_PROXY")
        || (name.starts_with("XDG_") && name.ends_with("_HOME"))
        || name == "STATE_DIRECTORY"
}
