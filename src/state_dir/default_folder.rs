//! Where the record goes when `state-dir` is unset.

use std::io;
use std::path::PathBuf;

use crate::config::Config;

pub struct DefaultFolder(PathBuf);

impl DefaultFolder {
    pub fn find(config: &Config) -> Result<Self, String> {
        let home = std::env::var("XDG_STATE_HOME").map_err(|_| "XDG_STATE_HOME is unset")?;
        let mut named = config.clone();
        named.state_dir = Some(format!("{home}/synapsys"));
        let folder = Self(named.state_file("lock").ok_or("there is no path")?);
        folder.make().map_err(|error| error.to_string())?;
        Ok(folder)
    }

    pub fn lock_path(&self) -> PathBuf {
        self.0.clone()
    }

    pub fn make(&self) -> io::Result<()> {
        self.0.parent().map_or(Ok(()), std::fs::create_dir_all)
    }

    pub fn remove_stale_files(&self) {}
}
