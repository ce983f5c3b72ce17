//! The bearer token, and the files that secrets are kept in.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::HeaderValue;

use super::offload::Offload;
use crate::config::{Config, Token, complaint};
use crate::error::Result;
use crate::log::Log;

const FILE_KEY: &str = "core-token-file";

pub struct Credentials {
    header: Option<HeaderValue>,
    file: Option<String>,
    reader: Offload,
    last_complaint: String,
    log: Arc<Log>,
}

impl Credentials {
    pub fn new(config: &Config, log: Arc<Log>) -> Result<Self> {
        let file = config.core_token_file.clone();
        let from_file =
            file.as_deref().map(read_token).transpose().map_err(|why| complaint(FILE_KEY, why))?;
        let mut credentials = Self {
            header: None,
            file,
            reader: Offload::default(),
            last_complaint: String::new(),
            log,
        };
        if let Some(token) = from_file.or_else(|| config.core_token.clone()) {
            credentials.adopt(token);
        }
        Ok(credentials)
    }

    pub fn header(&self) -> Option<HeaderValue> {
        self.header.clone()
    }

    /// Returns whether the file holds a new token. If it cannot be read, the old one stays.
    pub async fn reload(&mut self) -> bool {
        const PATIENCE: Duration = Duration::from_secs(1);
        let Some(path) = self.file.clone() else { return false };
        let reading = self.reader.run("synapsys-token", move || read_token(&path), drop);
        let why = match tokio::time::timeout(PATIENCE, reading).await {
            Ok(Ok(Ok(token))) => {
                self.last_complaint.clear();
                let is_new = self.adopt(token);
                if is_new {
                    self.log.info(format_args!("read a new token from {FILE_KEY}"));
                }
                return is_new;
            }
            Ok(Ok(Err(why))) => why,
            Ok(Err(error)) => format!("cannot be read: {error}"),
            Err(_) => "takes too long to read".into(),
        };
        if why != self.last_complaint {
            self.log.warn(format_args!("{FILE_KEY} {why}; keeping the old token"));
            self.last_complaint = why;
        }
        false
    }

    fn adopt(&mut self, token: Token) -> bool {
        let mut header = HeaderValue::try_from(format!("Bearer {}", token.reveal()))
            .expect("a token is printable ASCII");
        header.set_sensitive(true);
        let is_new = self.header.as_ref() != Some(&header);
        if is_new {
            self.header = Some(header);
            self.log.hide(token);
        }
        is_new
    }
}

fn read_token(path: &str) -> std::result::Result<Token, String> {
    Ok(Token::parse(String::from_utf8_lossy(&read_file(path, 16 * 1024)?).trim())?)
}

/// The complaint leaves out the path, in case it is the secret itself, given in the wrong setting.
pub fn read_file(path: &str, max_bytes: u64) -> std::result::Result<Vec<u8>, String> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > max_bytes {
        return Err(format!("is larger than {} KiB", max_bytes / 1024));
    }
    Ok(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).to_vec())
}
