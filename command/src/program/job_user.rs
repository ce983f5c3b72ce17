//! Looks up a job's `user`.

use std::ffi::CString;
use std::path::PathBuf;

use nix::unistd::{Uid, User, geteuid};

use crate::sys::user::Credentials;

pub struct JobUser {
    pub name: String,
    pub home: PathBuf,
    /// This is `None` if the command is that user already, and so has nothing to change.
    pub credentials: Option<Credentials>,
}

impl JobUser {
    /// A name beats a number, as it does for `chown`. A number needs an entry too, for its group.
    pub fn find(name_or_number: &str) -> Result<Self, String> {
        let failure = |why| format!("its user {name_or_number} cannot be looked up: {why}");
        let found = match (User::from_name(name_or_number), name_or_number.parse()) {
            (Ok(None), Ok(number)) => User::from_uid(Uid::from_raw(number)),
            (found, _) => found,
        };
        let user = found
            .map_err(|error| failure(std::io::Error::from(error)))?
            .ok_or_else(|| format!("its user {name_or_number} is unknown"))?;
        let mut credentials = None;
        if user.uid != geteuid() {
            let name = CString::new(user.name.as_str()).unwrap_or_default();
            let found = Credentials::with_groups_of(&name, user.uid.as_raw(), user.gid.as_raw());
            credentials = Some(found.map_err(failure)?);
        }
        Ok(Self { name: user.name, home: user.dir, credentials })
    }
}
