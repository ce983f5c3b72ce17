//! Making a transport in two steps: what needs the environment, and then what needs the disk.

use std::path::PathBuf;
use std::sync::Arc;

use super::proxy::{self, Route};
use super::{Transport, tls};
use crate::config::{Config, CoreUrl};
use crate::error::Result;
use crate::log::Log;

pub struct TransportBuilder {
    pub(super) config: Config,
    pub(super) core: CoreUrl,
    pub(super) route: Route,
    /// They are slow to load and may not exist, so plain HTTP goes without.
    pub(super) system_roots: Option<Vec<PathBuf>>,
    pub(super) log: Arc<Log>,
}

impl TransportBuilder {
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
}
