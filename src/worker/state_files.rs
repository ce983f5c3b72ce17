//! What a program can learn of the folder where its worker keeps the record.

use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::diagnosis::Step;
use super::handle::Worker;
use crate::config::{Config, StateDirChoice, complaint};
use crate::error::Result;
use crate::state_dir::{DefaultFolder, inspection};

impl Config {
    /// Makes an empty file of the program's own beside the record, unless it exists, and returns
    /// its path. Unlike [`state_file`](Self::state_file) it serves the default folder too, so it
    /// can block on the disk. It gives `None` if no record is kept, or the file cannot be written.
    pub fn make_state_file(&self, extension: &str) -> Option<PathBuf> {
        match self.state_dir_choice() {
            _ if !self.enabled => None,
            StateDirChoice::Off => None,
            StateDirChoice::Default => DefaultFolder::find(self).ok()?.make_file(extension).ok(),
            StateDirChoice::Named(folder) => {
                let path = self.state_file(extension)?;
                fs::create_dir_all(folder).ok()?;
                File::options().create(true).append(true).open(&path).ok()?;
                Some(path)
            }
        }
    }
}

impl Worker {
    /// Says where the record would be kept, and names each file there that could not be used. The
    /// lines are a [`Step::Settings`] or a [`Step::Warning`]. It makes and locks nothing.
    pub fn diagnose_state_dir(&self) -> Vec<(Step, Result<String>)> {
        let config = match self.config() {
            Ok(config) => config,
            Err(error) => return vec![(Step::Settings, Err(error))],
        };
        match (config.state_dir_choice(), config.state_file("lock")) {
            _ if !config.enabled => Vec::new(),
            (StateDirChoice::Default, _) => diagnose_default_folder(&config),
            (StateDirChoice::Named(folder), Some(lock)) => diagnose_named_folder(&folder, &lock),
            _ => vec![(Step::Settings, Ok("off, so no record is kept".into()))],
        }
    }
}

fn diagnose_named_folder(folder: &Path, lock_path: &Path) -> Vec<(Step, Result<String>)> {
    if let Err(error) = inspection::check_folder(folder) {
        return vec![unusable(error)];
    }
    let unusable_files = inspection::unusable_files(lock_path);
    if unusable_files.is_empty() {
        return vec![(Step::Settings, Ok(format!("{} can be written", folder.display())))];
    }
    unusable_files.into_iter().map(unusable).collect()
}

fn diagnose_default_folder(config: &Config) -> Vec<(Step, Result<String>)> {
    let forecast = inspection::forecast_default_folder(config);
    let mut lines: Vec<_> = forecast.unusable_files.into_iter().map(unusable).collect();
    for reason in forecast.passed_over {
        lines.push((Step::Warning, Ok(format!("a default folder is passed over: {reason}"))));
    }
    lines.push(match forecast.folder {
        Some(folder) => (Step::Settings, Ok(format!("the default folder is {}", folder.display()))),
        None => (Step::Warning, Ok("no default folder is usable, so no record is kept".into())),
    });
    lines
}

fn unusable(why: impl Display) -> (Step, Result<String>) {
    (Step::Settings, Err(complaint("state-dir", format_args!("cannot be used: {why}"))))
}
