//! The value of the setting `core-url`.

use std::fmt;

use url::{Host, Url};

use super::parse::Parsed;

/// The address of Core. It holds no credentials, so it is safe to show.
#[derive(Clone)]
pub struct CoreUrl(Url);

impl CoreUrl {
    pub(crate) fn parse(text: &str) -> Parsed<Self> {
        let url = match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => {
                return Err("must be an http:// or https:// URL, such as https://core.example.com");
            }
        };
        if !url.username().is_empty() || url.password().is_some() {
            Err("must not hold a user name or password; use core-token")
        } else if url.query().is_some() || url.fragment().is_some() {
            Err("must not have a query or a fragment")
        } else {
            Ok(Self(url))
        }
    }

    /// Returns the URL of one of Core's routes, such as `/api/health`, under any path prefix.
    pub(crate) fn route(&self, route: &str) -> Url {
        let prefix = self.0.path().trim_end_matches('/');
        let mut url = self.0.clone();
        url.set_path(&format!("{prefix}{route}"));
        url
    }

    pub(crate) fn url(&self) -> &Url {
        &self.0
    }

    pub(crate) fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// Returns whether Core is on this machine, judging by the URL alone.
    pub(crate) fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Domain(name)) => {
                let name = name.trim_end_matches('.');
                name == "localhost" || name.ends_with(".localhost")
            }
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
            None => false,
        }
    }
}

impl fmt::Display for CoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}
