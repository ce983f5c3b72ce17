//! The requests that a worker makes of Core: over one kept connection, bounded in time and memory.

mod connection;
mod credentials;
mod dialer;
mod failure;
mod files;
mod http_thread;
mod proxy;
mod resolver;
mod response;
mod tls;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;

use crate::config::{Config, CoreUrl};
use crate::log::Log;
use crate::wire::reply_body::ReplyBody;
use connection::Connection;
use credentials::Credentials;
use dialer::Dialer;
pub use failure::{Cause, Failure};
use http_thread::HttpThread;
use proxy::Route;
use response::Response;
use tls::Tls;

const IS_A_WEB_PAGE: &str = "is a web page, not Core's API";

/// Makes a transport in two steps: `new` reads the environment, and `build` reads the disk.
pub struct TransportBuilder {
    config: Config,
    core: CoreUrl,
    route: Route,
    /// They are slow to load and may not exist, so plain HTTP goes without.
    system_roots: Option<Vec<PathBuf>>,
    log: Arc<Log>,
}

impl TransportBuilder {
    /// Call it on the thread that starts the worker, since reading variables races with `setenv`.
    pub fn new(config: &Config, core: &CoreUrl, log: Arc<Log>) -> Self {
        let route = proxy::route(core, &config.environment, |warning| log.warn(warning));
        let needs_tls =
            core.is_https() || route.proxy().is_some_and(|it| it.url.scheme() == "https");
        let system_roots = needs_tls.then(|| tls::system_roots(config));
        Self { config: config.clone(), core: core.clone(), route, system_roots, log }
    }

    pub fn build(self) -> crate::error::Result<Transport> {
        let Self { config, core, route, system_roots, log } = self;
        let credentials = Credentials::new(&config, Arc::clone(&log))?;
        let tls = Tls::new(&config, system_roots, Arc::clone(&log))?;
        Ok(Transport {
            dialer: Dialer::new(&config, core.url().clone(), route, tls),
            idle: None,
            http_thread: HttpThread::default(),
            heartbeat_url: core.route("/api/v1/workers/heartbeat"),
            core,
            credentials,
            request_timeout: config.request_timeout,
            log,
            reply: ReplyBody::default(),
        })
    }
}

/// The outcome of a beat that succeeded.
pub struct Answer {
    /// Whether `Transport::reply` holds the same bytes as before this beat.
    pub is_repeat: bool,
    /// How long the beat took, without the time that it took to connect.
    pub took: Duration,
}

enum Endpoint {
    Health,
    Heartbeat(Bytes),
}

/// Core stores nothing for this beat. It answers 400 to a right token, and 401 to a wrong one.
const EMPTY_BEAT: Endpoint = Endpoint::Heartbeat(Bytes::from_static(b"{}"));

pub struct Transport {
    dialer: Dialer,
    /// It is taken out for each request and put back only after a success, so a request that
    /// fails, or is given up, takes its connection with it.
    idle: Option<Connection>,
    http_thread: HttpThread,
    core: CoreUrl,
    heartbeat_url: reqwest::Url,
    credentials: Credentials,
    request_timeout: Duration,
    log: Arc<Log>,
    reply: ReplyBody,
}

impl Transport {
    pub async fn check_health(&mut self) -> Result<(), Failure> {
        let health = self.send(Endpoint::Health).await?;
        if !health.status.is_success() {
            return Err(self.refusal(&health));
        } else if !health.is_web_page() {
            return Ok(());
        }
        // Core serves its console at any wrong path, so only a beat tells whether this one is.
        match self.send(EMPTY_BEAT).await {
            Ok(beat) if matches!(beat.status.as_u16(), 400 | 401) && !beat.is_web_page() => Ok(()),
            _ => Err(Failure::unreadable(IS_A_WEB_PAGE)),
        }
    }

    pub async fn check_token(&mut self) -> Result<(), Failure> {
        let beat = self.send(EMPTY_BEAT).await?;
        match beat.status.as_u16() {
            400 if !beat.is_web_page() => Ok(()),
            200..300 => Err(Failure::unreadable("to an empty beat is not Core's")),
            _ => Err(self.refusal(&beat)),
        }
    }

    /// Names what the worker connects to: Core's host, or the proxy.
    pub fn first_hop(&self) -> String {
        let proxy = self.dialer.route.proxy();
        proxy.map_or_else(|| self.core.url().authority().into(), ToString::to_string)
    }

    pub async fn beat(&mut self, body: Bytes) -> Result<Answer, Failure> {
        let response = self.send(Endpoint::Heartbeat(body)).await?;
        if !response.status.is_success() {
            return Err(self.refusal(&response));
        } else if response.is_web_page() {
            self.start_afresh().await;
            return Err(Failure::unreadable(IS_A_WEB_PAGE));
        }
        self.reply = response.body;
        Ok(Answer { is_repeat: self.reply.is_repeat(), took: response.took })
    }

    /// Returns the body of the reply, after a beat that succeeded.
    pub fn reply(&self) -> &[u8] {
        self.reply.as_bytes()
    }

    /// Call it before output is encoded. A job may print a new token before Core refuses the old.
    pub async fn hide_token_in_file(&self) {
        self.credentials.hide_token_in_file().await;
    }

    /// Drops the connection and reads the token again. Call it after a reply that made no sense,
    /// which may be a gateway's login page.
    pub async fn start_afresh(&mut self) {
        self.idle = None;
        connection::let_runtime_turn().await;
        self.credentials.reload().await;
    }

    fn refusal(&self, response: &Response) -> Failure {
        // Inside a tunnel, only the server can answer.
        let proxy = self.dialer.route.proxy();
        response.to_failure(&self.log, proxy.is_some() && !self.core.is_https()).naming(proxy)
    }

    async fn send(&mut self, endpoint: Endpoint) -> Result<Response, Failure> {
        let limit = self.request_timeout;
        let outcome = tokio::time::timeout(limit, self.send_with_one_retry(&endpoint)).await;
        if self.idle.is_none() {
            connection::let_runtime_turn().await;
        }
        let outcome = outcome.unwrap_or_else(|_| Err(Failure::request_timeout(limit)));
        outcome.map_err(|failure| failure.naming(self.dialer.route.proxy()))
    }

    /// A repeated beat does Core no harm, so a stale connection or token need not cost one.
    async fn send_with_one_retry(&mut self, endpoint: &Endpoint) -> Result<Response, Failure> {
        let has_changed_thread = self.http_thread.start_if_needed()?;
        if has_changed_thread || self.idle.as_ref().is_some_and(Connection::is_old) {
            self.idle = None;
        }
        let is_reused = self.idle.is_some();
        let outcome = self.send_once(endpoint).await;
        let cause = match &outcome {
            Ok(response) => Cause::Status(response.status.as_u16()),
            Err(failure) => failure.cause,
        };
        // Gateways refuse a token in many ways, and a 401 in mid-upload breaks the connection.
        let has_new_token = matches!(cause, Cause::Status(300..500) | Cause::Broken)
            && self.credentials.reload().await;
        let was_stale = is_reused && matches!(cause, Cause::Broken | Cause::Status(408));
        if has_new_token || was_stale { self.send_once(endpoint).await } else { outcome }
    }

    async fn send_once(&mut self, endpoint: &Endpoint) -> Result<Response, Failure> {
        let connection = match self.idle.take() {
            Some(connection) => connection,
            None => self.dialer.new_connection().await?,
        };
        let mut request = match endpoint {
            Endpoint::Health => connection.client.get(self.core.route("/api/health")),
            Endpoint::Heartbeat(body) => (connection.client.post(self.heartbeat_url.clone()))
                .header(CONTENT_TYPE, "application/json")
                .body(body.clone()),
        };
        if let (Endpoint::Heartbeat(_), Some(token)) = (endpoint, &self.credentials.token) {
            request = request.bearer_auth(token.reveal());
        }
        let reply = std::mem::take(&mut self.reply);
        let response = self.http_thread.run(connection.clone().send(request, reply)).await?;
        self.idle = response.status.is_success().then_some(connection);
        Ok(response)
    }
}
