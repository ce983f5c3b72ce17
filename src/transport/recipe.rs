//! Making a transport in two steps: what needs the environment, and then what needs the disk.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::offload::Offload;
use super::proxy::{self, Route};
use super::{Transport, tls};
use crate::config::{Config, CoreUrl};
use crate::error::{Error, Result};
use crate::message::Log;

pub struct Recipe {
    pub(super) config: Config,
    pub(super) core: CoreUrl,
    pub(super) route: Route,
    /// They are slow to load and may not exist, so plain HTTP goes without.
    pub(super) system_roots: Option<Vec<PathBuf>>,
    pub(super) log: Arc<Log>,
}

impl Recipe {
    /// It belongs on the thread that called `start`.
    pub fn new(config: &Config, core: &CoreUrl, log: Arc<Log>) -> Self {
        let route = proxy::route(core, &config.environment, |warning| log.warn(warning));
        let needs_tls = core.is_https()
            || matches!(&route, Route::Through(proxy) if proxy.url.scheme() == "https");
        let system_roots = needs_tls.then(|| tls::system_roots(config));
        Self { config: config.clone(), core: core.clone(), route, system_roots, log }
    }

    /// Reads the files that the settings name.
    pub fn build(self) -> Result<Transport> {
        Transport::new(self)
    }

    /// On another thread if there are files, so that a shutdown need not wait for the disk.
    pub async fn build_aside(self) -> Result<Transport> {
        let Config { core_token_file, ca_file, client_cert_file, .. } = &self.config;
        if [core_token_file, ca_file, client_cert_file].iter().all(|file| file.is_none()) {
            return self.build();
        }
        let built = Offload::default().run("synapsys-file", Duration::MAX, || self.build()).await;
        built.map_err(|error| Error::system("start a thread", error))?
    }
}
