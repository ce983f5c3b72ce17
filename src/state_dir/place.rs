//! The places where the default folder may be, and the rules for using one.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::sys::folders;

const FOLDER_NAME: &str = "synapsys";

/// The kind that `naming` gives to a lack of memory or of descriptors.
pub const SHORTAGE: ErrorKind = ErrorKind::OutOfMemory;

#[derive(Clone)]
pub enum Place {
    /// A folder that a variable names for programs' state. The default folder is inside it.
    StateFolder(PathBuf),
    /// The user's home. It is never made.
    Home(PathBuf),
    /// The default folder itself, in one that all users share. That one is never made.
    Shared(PathBuf),
}

impl Place {
    /// Returns the places, the best first. It does not use the disk.
    pub fn all(config: &Config) -> Vec<Self> {
        let variable = |name| config.environment.non_empty(name);
        // A relative path is ignored, as the XDG specification asks.
        let absolute = |path: PathBuf| {
            // The join gives it a drive on Windows. A last slash would hide that it is a link.
            path.has_root().then(|| config.folder.join(path).components().collect::<PathBuf>())
        };
        let from_systemd = variable("STATE_DIRECTORY").into_iter().flat_map(std::env::split_paths);
        let state_folders = from_systemd.chain(variable("XDG_STATE_HOME").map(PathBuf::from));
        let home = variable(folders::HOME_VARIABLE).map(PathBuf::from);

        let mut places: Vec<_> =
            state_folders.filter_map(absolute).map(Self::StateFolder).collect();
        places.extend(home.and_then(absolute).map(Self::Home));
        places.extend(folders::in_shared_folder(FOLDER_NAME).map(Self::Shared));
        places
    }

    /// Returns the default folder, if it is here.
    pub fn folder(&self) -> PathBuf {
        match self {
            Self::StateFolder(base) => base.join(FOLDER_NAME),
            Self::Home(home) => folders::state_folder_in(home).join(FOLDER_NAME),
            Self::Shared(folder) => folder.clone(),
        }
    }

    /// Makes what is missing of the folder, if the rules allow it.
    pub fn make(&self) -> io::Result<()> {
        self.check()?;
        let folder = self.folder();
        let missing: Vec<&Path> = folder.ancestors().take_while(|path| !path.exists()).collect();
        for path in missing.into_iter().rev() {
            match folders::make_private_folder(path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => made.map_err(naming(path))?,
            }
        }
        // A sibling may have been quicker to make it, but so may a stranger.
        self.check()
    }

    /// Applies the rules to as much of the folder as exists, and makes nothing.
    pub fn check(&self) -> io::Result<()> {
        let folder = self.folder();
        let base = folder.parent().unwrap_or(&folder);
        if let Self::Home(home) = self {
            require(home, folders::belongs_to_this_user(home), "belongs to another user")?;
        }
        if let Self::Shared(_) = self {
            base.metadata().map_err(naming(base))?;
        } else if !is_own_folder(base)? {
            let parent = nearest_existing(base);
            let may_add = folders::belongs_to_this_user(parent)
                .and_then(|is_ours| Ok(is_ours || folders::belongs_to_the_system(parent)?));
            require(parent, may_add, "belongs to another user")?;
        }
        if is_own_folder(&folder)? {
            let is_closed = folders::is_writable_by_all(&folder).map(|is_open| !is_open);
            require(&folder, is_closed, "can be written by every user")?;
        }
        let existing = nearest_existing(&folder);
        require(existing, folders::is_local(existing), "is not on a local disk")
    }
}

/// Returns false if nothing is there, and an error for anything but a folder of this user's.
fn is_own_folder(path: &Path) -> io::Result<bool> {
    let facts = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        facts => facts.map_err(naming(path))?,
    };
    require(path, Ok(!facts.is_symlink()), "is a symbolic link")?;
    require(path, Ok(facts.is_dir()), "is not a folder")?;
    require(path, folders::belongs_to_this_user(path), "belongs to another user")?;
    Ok(true)
}

pub fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(path)
}

/// `otherwise` finishes a sentence that begins with the path.
pub fn require(path: &Path, condition: io::Result<bool>, otherwise: &str) -> io::Result<()> {
    if condition.map_err(naming(path))? {
        Ok(())
    } else {
        Err(io::Error::other(format!("{} {otherwise}", path.display())))
    }
}

/// Returns a function that puts the path before an error's text.
pub fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| {
        // The error's number is lost here, and a lack of descriptors has no kind of its own.
        let kind = if folders::is_shortage(&error) { SHORTAGE } else { error.kind() };
        io::Error::new(kind, format!("{}: {error}", path.display()))
    }
}
