//! Looks up a job's `user`.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::OnceLock;

use nix::unistd::{Uid, User};

use crate::sys::user::Credentials;

/// The `user` key. It is looked up as the file is read, because a user database that stalls at a
/// launch would hold up every other job's stop.
#[derive(Clone)]
pub struct UserSetting {
    pub name_or_number: String,
    found: OnceLock<JobUser>,
}

impl PartialEq for UserSetting {
    fn eq(&self, other: &Self) -> bool {
        self.name_or_number == other.name_or_number
    }
}

impl UserSetting {
    pub fn look_up(name_or_number: String) -> Self {
        let setting = Self { name_or_number, found: OnceLock::new() };
        // A failure is reported by the launch, which tries again.
        let _ = setting.user();
        setting
    }

    pub fn user(&self) -> Result<&JobUser, String> {
        match self.found.get() {
            Some(user) => Ok(user),
            None => JobUser::find(&self.name_or_number).map(|it| self.found.get_or_init(|| it)),
        }
    }
}

#[derive(Clone)]
pub struct JobUser {
    pub name: String,
    pub home: PathBuf,
    pub credentials: Credentials,
}

impl JobUser {
    /// A name beats a number, as it does for `chown`. A number needs an entry too, for its group.
    fn find(name_or_number: &str) -> Result<Self, String> {
        let failure = |why| format!("its user {name_or_number} cannot be looked up: {why}");
        let found = match (User::from_name(name_or_number), name_or_number.parse()) {
            (Ok(None), Ok(number)) => User::from_uid(Uid::from_raw(number)),
            (found, _) => found,
        };
        let user = found
            .map_err(|error| failure(std::io::Error::from(error)))?
            .ok_or_else(|| format!("its user {name_or_number} is unknown"))?;
        let name = CString::new(user.name.as_str()).unwrap_or_default();
        let credentials = Credentials::with_groups_of(&name, user.uid.as_raw(), user.gid.as_raw())
            .map_err(failure)?;
        Ok(Self { name: user.name, home: user.dir, credentials })
    }
}
