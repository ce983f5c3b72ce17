//! Whom to trust and what to show, kept in step with the files that say so.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore};

use super::files::NamedFile;
use super::offload::Offload;
use crate::config::Config;
use crate::error::{Kind, Result};
use crate::log::Log;
use crate::sys;

const NO_CERTIFICATE: &str = "holds no PEM certificate; `openssl x509 -in FILE -out NEW.pem` converts a DER file or a TRUSTED CERTIFICATE";

pub struct Tls {
    sources: Arc<Sources>,
    current: Loaded,
    /// Nothing has used what `new` read.
    is_fresh: bool,
    reader: Offload<Result<Loaded>>,
    last_complaint: String,
}

impl Tls {
    /// `system` is from `system_roots`, or `None` if only the settings' files are to be checked.
    pub fn new(config: &Config, system: Option<Vec<PathBuf>>) -> Result<Self> {
        let sources = Sources {
            is_needed: system.is_some(),
            system: system.unwrap_or_default(),
            ca: NamedFile::new("ca-file", &config.folder, &config.ca_file),
            certificate: NamedFile::new(
                "client-cert-file",
                &config.folder,
                &config.client_cert_file,
            ),
            key: NamedFile::new("client-key-file", &config.folder, &config.client_key_file),
        };
        Ok(Self {
            current: sources.load(None)?,
            sources: sources.into(),
            is_fresh: true,
            reader: Offload::default(),
            last_complaint: String::new(),
        })
    }

    /// For a new connection. If the files cannot be used, the last good copy stays.
    pub async fn refreshed(&mut self, log: &Log) -> Arc<ClientConfig> {
        const PATIENCE: Duration = Duration::from_millis(250);
        if !std::mem::take(&mut self.is_fresh) {
            let (sources, last) = (Arc::clone(&self.sources), self.current.clone());
            let load = move || sources.load(Some(last));
            match self.reader.run("synapsys-file", PATIENCE, load).await {
                Ok(Ok(loaded)) => (self.current, self.last_complaint) = (loaded, String::new()),
                Ok(Err(error)) if error.message != self.last_complaint => {
                    log.warn(format_args!("{error}; keeping the old certificates"));
                    self.last_complaint = error.message;
                }
                Ok(Err(_)) => {}
                Err(error) => log.debug(format_args!("certificates were not read again: {error}")),
            }
        }
        Arc::clone(&self.current.config)
    }
}

struct Sources {
    /// Files and folders.
    system: Vec<PathBuf>,
    ca: Option<NamedFile>,
    certificate: Option<NamedFile>,
    key: Option<NamedFile>,
    is_needed: bool,
}

#[derive(Clone, PartialEq)]
struct Contents {
    /// The system's roots are too many to read each time.
    system_changed: Vec<Option<SystemTime>>,
    ca: Option<Vec<u8>>,
    certificate: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
}

#[derive(Clone)]
struct Loaded {
    contents: Arc<Contents>,
    config: Arc<ClientConfig>,
}

impl Sources {
    fn load(&self, last: Option<Loaded>) -> Result<Loaded> {
        let read = |file: &Option<NamedFile>| file.as_ref().map(NamedFile::pem).transpose();
        let changed = |path: &PathBuf| path.metadata().and_then(|data| data.modified()).ok();
        let contents = Contents {
            system_changed: self.system.iter().map(changed).collect(),
            ca: read(&self.ca)?,
            certificate: read(&self.certificate)?,
            key: read(&self.key)?,
        };
        match last.filter(|last| *last.contents == contents) {
            Some(last) => Ok(last),
            None => Ok(Loaded { config: self.build(&contents)?.into(), contents: contents.into() }),
        }
    }

    fn build(&self, contents: &Contents) -> Result<ClientConfig> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| Kind::Internal.because(error.to_string()))?
            .with_root_certificates(self.roots(contents)?);
        let mut config = match (self.certificate.as_ref(), &contents.certificate, &contents.key) {
            (Some(file), Some(chain), Some(key)) => {
                let key = PrivateKeyDer::from_pem_slice(key)
                    .or_else(|_| PrivateKeyDer::from_pem_slice(chain))
                    .ok()
                    .and_then(|key| provider.key_provider.load_private_key(key).ok())
                    .ok_or_else(|| file.complaint("and client-key-file must hold a PEM certificate and its unencrypted PEM key"))?;
                let identity = CertifiedKey::new(certificates(file, chain)?, key);
                // Any other objection is the server's to make: many take X.509 version 1.
                if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
                    return Err(
                        file.complaint("is not the certificate of the key in client-key-file")
                    );
                }
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            _ => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(config)
    }

    fn roots(&self, contents: &Contents) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        if let Some((file, pem)) = self.ca.as_ref().zip(contents.ca.as_ref())
            && roots.add_parsable_certificates(certificates(file, pem)?).0 == 0
        {
            return Err(file.complaint("holds no certificate that can be read"));
        }
        let uses_store = self.is_needed && self.system.is_empty();
        let mut system = if uses_store { sys::host::stored_roots() } else { Vec::new() };
        for path in &self.system {
            let (file, folder) =
                if path.is_dir() { (None, Some(&**path)) } else { (Some(&**path), None) };
            system.extend(rustls_native_certs::load_certs_from_paths(file, folder).certs);
        }
        system.sort_unstable_by(|a, b| a.cmp(b));
        system.dedup();
        roots.add_parsable_certificates(system);
        if self.is_needed && roots.is_empty() {
            return Err(Kind::Config.because(
                "cannot set up TLS: the system has no CA certificates; install them, check SSL_CERT_FILE and SSL_CERT_DIR, or set ca-file",
            ));
        }
        Ok(roots)
    }
}

fn certificates(file: &NamedFile, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let all: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem).map(|one| one.ok()).collect();
    all.filter(|all| !all.is_empty()).ok_or_else(|| file.complaint(NO_CERTIFICATE))
}

/// It may read the real environment.
pub fn system_roots(config: &Config) -> Vec<PathBuf> {
    let file = config.environment.non_empty("SSL_CERT_FILE").map(PathBuf::from);
    let folders =
        config.environment.non_empty("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths);
    let named = file.into_iter().chain(folders).filter(|path| !path.as_os_str().is_empty());
    let named: Vec<_> = named.map(|path| config.folder.join(path)).collect();
    if named.is_empty() { sys::host::root_paths() } else { named }
}
