//! HTTP to Core: one kept connection, bounded in time and in memory.

mod client;
mod credentials;
mod failure;
mod offload;
mod resolver;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Method, Request, Response};
use tokio::time::timeout;
use url::Url;

use crate::config::{Config, CoreUrl};
use crate::error::Result;
use crate::log::Log;
use crate::wire::reply::MAX_BYTES;
use credentials::Credentials;
pub use failure::{Cause, Failure};
use resolver::Resolver;

pub struct Transport {
    client: Client,
    heartbeat_url: Url,
    health_url: Url,
    credentials: Credentials,
    resolver: Resolver,
    request_timeout: Duration,
    log: Arc<Log>,
    /// The last request was answered, so the next will probably reuse its connection.
    is_warm: bool,
    reply: Vec<u8>,
}

impl Transport {
    /// Reads files and proxy variables, so it belongs on the thread that called `start`.
    pub fn new(config: &Config, core: &CoreUrl, log: Arc<Log>) -> Result<Self> {
        let resolver = Resolver::default();
        Ok(Self {
            credentials: Credentials::new(config, Arc::clone(&log))?,
            client: client::build(config, core, resolver.clone())?,
            heartbeat_url: core.route("/api/v1/workers/heartbeat"),
            health_url: core.route("/api/health"),
            resolver,
            request_timeout: config.request_timeout,
            log,
            is_warm: false,
            reply: Vec::new(),
        })
    }

    pub async fn check_health(&mut self) -> std::result::Result<(), Failure> {
        let limit = self.request_timeout;
        let check = async {
            let response = self.send(Request::new(Method::GET, self.health_url.clone())).await?;
            // Read only so that the connection can be used again.
            opening_words(response).await;
            Ok(())
        };
        timeout(limit, check).await.unwrap_or_else(|_| Err(self.timed_out()))
    }

    /// Returns whether `reply` still holds the same bytes as before.
    pub async fn beat(&mut self, body: Bytes) -> std::result::Result<bool, Failure> {
        timeout(self.request_timeout, self.post_or_repost(body))
            .await
            .unwrap_or_else(|_| Err(self.timed_out()))
    }

    pub fn reply(&self) -> &[u8] {
        &self.reply
    }

    fn timed_out(&mut self) -> Failure {
        self.is_warm = false;
        self.resolver.unanswered().unwrap_or_else(|| Failure::timeout(self.request_timeout))
    }

    /// Core takes a repeated beat calmly, so neither a stale connection nor a stale token costs one.
    async fn post_or_repost(&mut self, body: Bytes) -> std::result::Result<bool, Failure> {
        let was_warm = self.is_warm;
        let failure = match self.post(body.clone()).await {
            Ok(is_repeat) => return Ok(is_repeat),
            Err(failure) => failure,
        };
        // A 401 can look like a broken connection, when it comes in mid-upload.
        let has_new_token = matches!(failure.cause, Cause::Status(401) | Cause::Broken)
            && self.credentials.reload().await;
        if has_new_token
            || (was_warm && matches!(failure.cause, Cause::Broken | Cause::Status(408)))
        {
            self.post(body).await.map(|_| false)
        } else {
            Err(failure)
        }
    }

    async fn post(&mut self, body: Bytes) -> std::result::Result<bool, Failure> {
        let mut request = Request::new(Method::POST, self.heartbeat_url.clone());
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(authorization) = self.credentials.header() {
            request.headers_mut().insert(AUTHORIZATION, authorization);
        }
        *request.body_mut() = Some(body.into());
        let response = self.send(request).await?;
        let outcome = self.read_reply(response).await;
        if outcome.is_err() {
            self.reply = Vec::new();
        }
        outcome
    }

    async fn send(&mut self, request: Request) -> std::result::Result<Response, Failure> {
        let response = self.client.execute(request).await;
        self.is_warm = response.is_ok();
        let response = response
            .map_err(|error| self.resolver.unanswered().unwrap_or_else(|| Failure::of(&error)))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => {
                Err(Failure::status(status, &self.log.quote(&opening_words(response).await, 200)))
            }
        }
    }

    /// Compares as it reads, so the usual reply, a repeat of the last, is never copied.
    async fn read_reply(&mut self, mut response: Response) -> std::result::Result<bool, Failure> {
        let too_large = || Failure::unreadable("is larger than 16 MiB");
        if response.content_length().is_some_and(|length| length > MAX_BYTES as u64) {
            return Err(too_large());
        }
        let (mut length, mut is_repeat) = (0, true);
        while let Some(chunk) = response.chunk().await.map_err(|error| Failure::of(&error))? {
            if length + chunk.len() > MAX_BYTES {
                return Err(too_large());
            }
            is_repeat = is_repeat && self.reply[length..].starts_with(&chunk);
            if !is_repeat {
                self.reply.truncate(length);
                self.reply.extend_from_slice(&chunk);
            }
            length += chunk.len();
        }
        is_repeat &= length == self.reply.len();
        self.reply.truncate(length);
        self.reply.shrink_to(2 * length);
        Ok(is_repeat)
    }
}

/// The start of a body that is only worth a short wait.
async fn opening_words(mut response: Response) -> String {
    // Far more than is quoted, so that a token which begins in the quote is seen whole, and hidden.
    const ENOUGH: usize = 32 * 1024;
    let mut body = Vec::new();
    let read = async {
        while body.len() < ENOUGH
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    let _ = timeout(Duration::from_millis(250), read).await;
    String::from_utf8_lossy(&body).into_owned()
}
