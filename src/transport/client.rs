//! Builds the HTTP client: trust, client identity and proxies.

use reqwest::{Certificate, Client, Identity, redirect, retry};

use super::credentials::read_file;
use super::failure::root_cause;
use super::resolver::Resolver;
use crate::config::{Config, CoreUrl, complaint};
use crate::error::{Kind, Result};

const MAX_PEM_BYTES: u64 = 8 * 1024 * 1024;

pub fn build(config: &Config, core: &CoreUrl, resolver: Resolver) -> Result<Client> {
    let mut builder = Client::builder()
        .user_agent(concat!("libsynapsys/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(config.connect_timeout)
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .pool_idle_timeout(None)
        .pool_max_idle_per_host(1)
        .dns_resolver(resolver);
    if core.is_loopback() {
        builder = builder.no_proxy();
    }
    let roots = config.ca_file.as_deref().map(certificates).transpose()?.unwrap_or_default();
    // The system's roots are slow to load and may not exist, so plain HTTP goes without.
    let needs_tls = core.is_https() || (!core.is_loopback() && has_https_proxy());
    builder = if needs_tls { builder.tls_certs_merge(roots) } else { builder.tls_certs_only([]) };
    if let Some((certificate, key)) =
        config.client_cert_file.as_deref().zip(config.client_key_file.as_deref())
    {
        builder = builder.identity(identity(certificate, key)?);
    }
    builder.build().map_err(|error| {
        let cause = root_cause(&error);
        Kind::Config.because(format!(
            "cannot set up TLS: {cause}; check the system's CA certificates, ca-file, client-cert-file and client-key-file"
        ))
    })
}

fn has_https_proxy() -> bool {
    ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"].into_iter().any(|name| {
        std::env::var(name).is_ok_and(|proxy| proxy.to_ascii_lowercase().starts_with("https:"))
    })
}

fn certificates(path: &str) -> Result<Vec<Certificate>> {
    Certificate::from_pem_bundle(&pem("ca-file", path)?)
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| complaint("ca-file", "holds no PEM certificate"))
}

fn identity(certificate: &str, key: &str) -> Result<Identity> {
    let mut both = pem("client-cert-file", certificate)?;
    if key != certificate {
        both.push(b'\n');
        both.extend(pem("client-key-file", key)?);
    }
    Identity::from_pem(&both).map_err(|_| {
        complaint(
            "client-cert-file",
            "and client-key-file must hold a PEM certificate and its unencrypted PEM key",
        )
    })
}

fn pem(key: &str, path: &str) -> Result<Vec<u8>> {
    read_file(path, MAX_PEM_BYTES).map_err(|why| complaint(key, why))
}
