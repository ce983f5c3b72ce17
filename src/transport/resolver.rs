//! The system's name lookup, kept off the heartbeat thread.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use super::failure::{Cause, Failure};
use super::offload::Offload;
use crate::sync::lock;

#[derive(Default)]
struct Lookups {
    /// Why the latest lookup has given no address.
    trouble: Option<String>,
    /// An answer that outlasted the connect timeout, kept so that a slow resolver still works.
    late: Option<(String, Vec<SocketAddr>)>,
}

#[derive(Clone, Default)]
pub struct Resolver {
    lookups: Arc<Mutex<Lookups>>,
    threads: Offload,
}

impl Resolver {
    /// The failure to report, if the request that just failed never got an address.
    pub fn unanswered(&self) -> Option<Failure> {
        lock(&self.lookups).trouble.take().map(|text| Failure { cause: Cause::Dns, text })
    }

    async fn look_up(self, host: String) -> std::io::Result<Vec<SocketAddr>> {
        if let Some((_, addresses)) =
            lock(&self.lookups).late.take().filter(|(name, _)| *name == host)
        {
            return Ok(addresses);
        }
        lock(&self.lookups).trouble = Some(format!("the DNS lookup of {host} timed out"));
        let (name, late_name, lookups) = (host.clone(), host.clone(), Arc::clone(&self.lookups));
        let lookup = move || (name.as_str(), 0).to_socket_addrs().map(Vec::from_iter);
        let keep = move |late: std::io::Result<_>| {
            lock(&lookups).late = late.ok().map(|late| (late_name, late))
        };
        let answer = self.threads.run("synapsys-dns", lookup, keep).await.and_then(|answer| answer);
        lock(&self.lookups).trouble =
            answer.as_ref().err().map(|error| format!("the DNS lookup of {host} failed: {error}"));
        answer
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let lookup = self.clone().look_up(name.as_str().to_owned());
        Box::pin(async { Ok(Box::new(lookup.await?.into_iter()) as Addrs) })
    }
}
