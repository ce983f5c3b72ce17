//! The bearer token.

use std::sync::Arc;
use std::time::Duration;

use hyper::header::HeaderValue;

use super::files::NamedFile;
use super::offload::Offload;
use crate::config::{Config, QUOTED, Token, complaint, is_quoted};
use crate::error::Result;
use crate::log::Log;

const FILE_KEY: &str = "core-token-file";

pub struct Credentials {
    header: Option<HeaderValue>,
    file: Option<NamedFile>,
    reader: Offload<std::result::Result<Token, String>>,
    last_complaint: String,
    log: Arc<Log>,
}

impl Credentials {
    pub fn new(config: &Config, log: Arc<Log>) -> Result<Self> {
        let file = NamedFile::new(FILE_KEY, &config.folder, &config.core_token_file);
        let from_file =
            file.as_ref().map(read_token).transpose().map_err(|why| complaint(FILE_KEY, why))?;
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
        const PATIENCE: Duration = Duration::from_millis(250);
        let Some(file) = self.file.clone() else { return false };
        let why = match self.reader.run("synapsys-file", PATIENCE, move || read_token(&file)).await
        {
            Ok(Ok(token)) => {
                self.last_complaint.clear();
                let is_new = self.adopt(token);
                if is_new {
                    self.log.info(format_args!("read a new token from {FILE_KEY}"));
                }
                return is_new;
            }
            Ok(Err(why)) => why,
            Err(error) => format!("cannot be read: {error}"),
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
            if self.file.is_some() && is_quoted(token.reveal()) {
                self.log.warn(format_args!("the token in {FILE_KEY} {QUOTED}"));
            }
            self.header = Some(header);
            self.log.hide(token);
        }
        is_new
    }
}

fn read_token(file: &NamedFile) -> std::result::Result<Token, String> {
    Ok(Token::parse(String::from_utf8_lossy(&file.bytes(16 * 1024)?).trim())?)
}
