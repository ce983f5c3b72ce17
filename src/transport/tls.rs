//! The TLS configuration, kept in step with the files of the roots and the client certificate.

// rustls marks `ring` as deprecated, since it has no post-quantum algorithms.
#![cfg_attr(feature = "ring", allow(deprecated))]

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

#[cfg(not(feature = "ring"))]
use rustls::crypto::aws_lc_rs::default_provider;
#[cfg(feature = "ring")]
use rustls::crypto::ring::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore};

use super::files::NamedFile;
use super::files::RELOAD_TIMEOUT;
use crate::config::Config;
use crate::error::{Kind, Result};
use crate::log::Log;
use crate::sync::Offload;
use crate::sys;

const MAX_PEM_BYTES: u64 = 8 * 1024 * 1024;
const NO_ROOTS: &str = "cannot set up TLS: the system has no CA certificates; install them, check SSL_CERT_FILE and SSL_CERT_DIR (PEM, saved as UTF-8), or set ca-file";
const NO_CERTIFICATE: &str = "holds no PEM certificate; `openssl x509 -in FILE -out NEW.pem` converts a DER file or a TRUSTED CERTIFICATE";

pub struct Tls {
    sources: Arc<Sources>,
    current: Loaded,
    reader: Offload<Result<Loaded>>,
    last_warning: String,
    log: Arc<Log>,
}

impl Tls {
    /// Without `system_roots` nothing speaks TLS, and the settings' files are only checked.
    pub fn new(config: &Config, system_roots: Option<Vec<PathBuf>>, log: Arc<Log>) -> Result<Self> {
        let file = |key, path| NamedFile::new(key, &config.folder, path);
        let identity = file("client-cert-file", &config.client_cert_file)
            .zip(file("client-key-file", &config.client_key_file));
        let sources = Sources { system_roots, ca: file("ca-file", &config.ca_file), identity };
        let (current, reader) = (sources.load(None)?, Offload::default());
        Ok(Self { sources: sources.into(), current, reader, last_warning: String::new(), log })
    }

    /// Reads the files again for a new connection. If they are unusable, the last good copy stays.
    pub async fn reload(&mut self) -> ClientConfig {
        if self.sources.system_roots.is_some() {
            let (sources, last) = (Arc::clone(&self.sources), self.current.clone());
            let load = move || sources.load(Some(last));
            match self.reader.run("synapsys-file", RELOAD_TIMEOUT, load).await {
                Ok(Ok(loaded)) => (self.current, self.last_warning) = (loaded, String::new()),
                Ok(Err(error)) if error.message != self.last_warning => {
                    self.log.warn(format_args!("{error}; keeping the old certificates"));
                    self.last_warning = error.message;
                }
                Ok(Err(_)) => {}
                Err(why) => self.log.debug(format_args!("certificates were not read again: {why}")),
            }
        }
        self.current.config.clone()
    }
}

struct Sources {
    /// The files and folders of the system's roots. An empty list stands for the system's store.
    system_roots: Option<Vec<PathBuf>>,
    ca: Option<NamedFile>,
    /// The client's certificate and its key.
    identity: Option<(NamedFile, NamedFile)>,
}

#[derive(Clone)]
struct Loaded {
    config: ClientConfig,
    /// These are too many to read each time, so they are kept until their files' times change.
    system_roots: Arc<RootCertStore>,
    modified: Vec<Option<SystemTime>>,
}

impl Sources {
    fn load(&self, last: Option<Loaded>) -> Result<Loaded> {
        let paths = self.system_roots.iter().flatten();
        let modified = paths.map(|path| path.metadata().ok()?.modified().ok()).collect();
        let system_roots = match last {
            Some(last) if last.modified == modified => last.system_roots,
            _ => Arc::new(self.system_roots.as_deref().map_or(RootCertStore::empty(), read_roots)),
        };
        let mut roots = RootCertStore::clone(&system_roots);
        if let Some(file) = &self.ca
            && roots.add_parsable_certificates(read_certificates(file)?).0 == 0
        {
            return Err(file.error("holds no certificate that can be read"));
        } else if self.system_roots.is_some() && roots.is_empty() {
            return Err(Kind::Config.because(NO_ROOTS));
        }
        let mut config = ClientConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| Kind::Internal.because(error.to_string()))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        if let Some((certificate, key)) = &self.identity {
            config.client_auth_cert_resolver = Arc::new(read_identity(certificate, key)?);
        }
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Loaded { config, system_roots, modified })
    }
}

fn read_identity(certificate: &NamedFile, key: &NamedFile) -> Result<SingleCertAndKey> {
    let chain = read_certificates(certificate)?;
    let pem = key.read(MAX_PEM_BYTES).map_err(|why| key.error(why))?;
    // Checking a key may take the lock of AWS-LC's random numbers, which a forked child needs.
    let _gate = sys::fork::Gate::hold();
    let signer = PrivateKeyDer::from_pem_slice(&pem)
        .ok()
        .and_then(|der| default_provider().key_provider.load_private_key(der).ok())
        .ok_or_else(|| key.error("must hold an unencrypted PEM key"))?;
    let identity = CertifiedKey::new(chain, signer);
    // Any other objection is the server's to make, since many take X.509 version 1.
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(certificate.error("is not the certificate of the key in client-key-file"));
    }
    Ok(identity.into())
}

fn read_roots(paths: &[PathBuf]) -> RootCertStore {
    let mut certificates = if paths.is_empty() { sys::host::stored_roots() } else { Vec::new() };
    for path in paths.iter().map(PathBuf::as_path) {
        let (file, folder) = if path.is_dir() { (None, Some(path)) } else { (Some(path), None) };
        certificates.extend(rustls_native_certs::load_certs_from_paths(file, folder).certs);
    }
    certificates.sort_unstable_by(|a, b| a.cmp(b));
    certificates.dedup();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    roots
}

fn read_certificates(file: &NamedFile) -> Result<Vec<CertificateDer<'static>>> {
    let pem = file.read(MAX_PEM_BYTES).map_err(|why| file.error(why))?;
    let all: Option<Vec<_>> = CertificateDer::pem_slice_iter(&pem).map(|one| one.ok()).collect();
    all.filter(|all| !all.is_empty()).ok_or_else(|| file.error(NO_CERTIFICATE))
}

/// Returns where the system's roots are. It may read the real environment.
pub fn system_roots(config: &Config) -> Vec<PathBuf> {
    let file = config.environment.non_empty("SSL_CERT_FILE").map(PathBuf::from);
    let folders =
        config.environment.non_empty("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths);
    let named = file.into_iter().chain(folders).filter(|path| !path.as_os_str().is_empty());
    let named: Vec<_> = named.map(|path| config.folder.join(path)).collect();
    if named.is_empty() { sys::host::root_paths() } else { named }
}
