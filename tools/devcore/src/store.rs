//! Keeps the state in a file, so that devcore can be killed at any moment and restarted.

use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::model::Core;

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Saved<C> {
    format: u32,
    core: C,
}

#[derive(Default)]
pub struct Store {
    pub core: Core,
    path: Option<PathBuf>,
    saved: Vec<u8>,
}

impl Store {
    /// A missing or empty file is a new Core. Anything else unreadable is an error, never overwritten.
    pub fn open(path: PathBuf) -> Result<Self, String> {
        let complain = |why: String| format!("cannot use the state file {}: {why}", path.display());
        let saved = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other.map_err(|error| complain(error.to_string()))?,
        };
        let core = if saved.trim_ascii().is_empty() {
            Core::default()
        } else {
            decode(&saved).map_err(complain)?
        };
        let mut store = Self { core, path: Some(path.clone()), saved };
        store.write().map_err(|error| complain(error.to_string()))?;
        Ok(store)
    }

    /// Saves what has changed, if anything has. What cannot be saved is undone.
    pub fn commit(&mut self) -> io::Result<()> {
        let written = if self.core.take_changes() { self.write() } else { Ok(()) };
        if written.is_err() {
            self.core.revert(decode(&self.saved).map_err(io::Error::other)?);
        }
        written
    }

    fn write(&mut self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let json = serde_json::to_vec(&Saved { format: FORMAT, core: &self.core })?;
        if json != self.saved {
            let mut draft = path.clone().into_os_string();
            draft.push(".new");
            fs::write(&draft, &json)?;
            fs::rename(&draft, path)?;
            self.saved = json;
        }
        Ok(())
    }
}

fn decode(json: &[u8]) -> Result<Core, String> {
    let header: Saved<serde::de::IgnoredAny> =
        serde_json::from_slice(json).map_err(|error| error.to_string())?;
    if header.format != FORMAT {
        return Err(format!(
            "it has format {}, and this version reads format {FORMAT}",
            header.format
        ));
    }
    serde_json::from_slice(json)
        .map(|saved: Saved<Core>| saved.core)
        .map_err(|error| error.to_string())
}
