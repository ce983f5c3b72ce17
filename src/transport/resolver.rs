//! The system's name lookup, kept off the heartbeat thread.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use url::Url;

use super::failure::{Cause, Failure};
use super::files::RELOAD_TIMEOUT;
use crate::sync::Offload;

/// Looks one host up again and again, since its name can move.
#[derive(Default)]
pub struct Resolver {
    last: Option<Vec<SocketAddr>>,
    lookups: Offload<io::Result<Vec<SocketAddr>>>,
}

impl Resolver {
    /// If the lookup fails or is slow, the last answer is used. A host that is an address has none.
    pub async fn look_up(&mut self, url: &Url, limit: Duration) -> Result<&[SocketAddr], Failure> {
        let Some(name) = url.domain() else { return Ok(&[]) };
        let has_fallback = self.last.is_some() || self.lookups.has_late_result();
        let limit = if has_fallback { RELOAD_TIMEOUT.min(limit / 2) } else { limit };
        let url = url.clone();
        let answer = self.lookups.run("synapsys-dns", limit, move || url.socket_addrs(|| None));
        let problem = match answer.await.and_then(|addresses| addresses) {
            Ok(addresses) => return Ok(self.last.insert(addresses)),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => "timed out".into(),
            Err(error) => format!("failed: {error}"),
        };
        let failure = || Failure::new(Cause::Dns, format!("the DNS lookup of {name} {problem}"));
        self.last.as_deref().ok_or_else(failure)
    }
}
