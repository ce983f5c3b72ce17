//! The system's name lookup, kept off the heartbeat thread.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use url::Host;

use super::failure::{Cause, Failure};
use super::offload::Offload;

/// How long a lookup is waited for when there is an earlier answer to fall back on.
const PATIENCE: Duration = Duration::from_millis(250);

/// For one host.
#[derive(Default)]
pub struct Resolver {
    last: Option<Vec<SocketAddr>>,
    lookups: Offload<io::Result<Vec<SocketAddr>>>,
}

impl Resolver {
    /// Asks each time, since Core's name can move. A lookup that fails keeps the last answer.
    pub async fn addresses(
        &mut self,
        host: &Host,
        port: u16,
        limit: Duration,
    ) -> Result<Vec<SocketAddr>, Failure> {
        let name = match *host {
            Host::Ipv4(address) => return Ok(vec![(address, port).into()]),
            Host::Ipv6(address) => return Ok(vec![(address, port).into()]),
            Host::Domain(ref name) => name.clone(),
        };
        let has_fallback = self.last.is_some() || self.lookups.has_late_result();
        let patience = if has_fallback { PATIENCE.min(limit / 2) } else { limit };
        let lookup = move || (name.as_str(), port).to_socket_addrs().map(Vec::from_iter);
        match self.lookups.run("synapsys-dns", patience, lookup).await.and_then(|answer| answer) {
            Ok(addresses) => Ok(self.last.insert(addresses).clone()),
            Err(error) => self.last.clone().ok_or_else(|| {
                let text = match error.kind() {
                    io::ErrorKind::TimedOut => format!("the DNS lookup of {host} timed out"),
                    _ => format!("the DNS lookup of {host} failed: {error}"),
                };
                Failure { cause: Cause::Dns, text }
            }),
        }
    }
}
