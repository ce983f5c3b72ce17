//! The bearer token, from the settings or from a file that may be rewritten.

use std::sync::Arc;

use super::files::NamedFile;
use super::files::RELOAD_TIMEOUT;
use crate::config::{Config, QUOTED, Token, complaint, is_quoted};
use crate::error::Error;
use crate::log::Log;
use crate::sync::Offload;

const FILE_KEY: &str = "core-token-file";

pub struct Credentials {
    pub token: Option<Token>,
    file: Option<NamedFile>,
    reader: Offload<Result<Token, String>>,
    last_warning: String,
    log: Arc<Log>,
}

impl Credentials {
    pub fn new(config: &Config, log: Arc<Log>) -> Result<Self, Error> {
        let file = NamedFile::new(FILE_KEY, &config.folder, &config.core_token_file);
        let token = match &file {
            Some(file) => Some(read_token(file).map_err(|why| complaint(FILE_KEY, why))?),
            None => config.core_token.clone(),
        };
        let (reader, last_warning) = (Offload::default(), String::new());
        let mut credentials = Self { token: None, file, reader, last_warning, log };
        if let Some(token) = token {
            credentials.set_token(token);
        }
        Ok(credentials)
    }

    /// Returns whether the file holds a new token. If it cannot be read, the old one stays.
    pub async fn reload(&mut self) -> bool {
        let Some(file) = self.file.clone() else { return false };
        let read = self.reader.run("synapsys-file", RELOAD_TIMEOUT, move || read_token(&file));
        match read.await.unwrap_or_else(|error| Err(format!("cannot be read: {error}"))) {
            Ok(token) if self.token.as_ref() == Some(&token) => self.last_warning.clear(),
            Ok(token) => {
                self.set_token(token);
                self.log.info(format_args!("read a new token from {FILE_KEY}"));
                return true;
            }
            Err(why) if why == self.last_warning => {}
            Err(why) => {
                self.log.warn(format_args!("{FILE_KEY} {why}; keeping the old token"));
                self.last_warning = why;
            }
        }
        false
    }

    /// Hides the token that the file holds now, and goes on using the old one until it is refused.
    pub async fn hide_token_in_file(&self) {
        let Some(file) = self.file.clone() else { return };
        let read = self.reader.run("synapsys-file", RELOAD_TIMEOUT, move || read_token(&file));
        if let Ok(Ok(token)) = read.await {
            self.log.hide(token);
        }
        // Only the latest few are hidden, and the one in use must stay among them.
        if let Some(token) = &self.token {
            self.log.hide(token.clone());
        }
    }

    fn set_token(&mut self, token: Token) {
        if self.file.is_some() && is_quoted(token.reveal()) {
            self.log.warn(format_args!("the token in {FILE_KEY} {QUOTED}"));
        }
        self.log.hide(token.clone());
        self.token = Some(token);
        self.last_warning.clear();
    }
}

fn read_token(file: &NamedFile) -> Result<Token, String> {
    Ok(Token::parse(String::from_utf8_lossy(&file.read(16 * 1024)?).trim())?)
}
