//! HTTP to Core: one kept connection, bounded in time and in memory.

mod builder;
mod connection;
mod credentials;
mod dial;
mod failure;
mod files;
mod offload;
mod proxy;
mod resolver;
mod response;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Uri};
use tokio::time::timeout;
use url::Position;

use crate::config::complaint;
use crate::log::Log;
pub use builder::TransportBuilder;
use connection::{Body, Connection};
use credentials::Credentials;
use dial::Dialer;
pub use failure::{Cause, Failure};
pub use offload::Offload;
use response::Summary;

pub struct Answer {
    /// `reply` still holds the same bytes as before.
    pub is_repeat: bool,
    /// Without the time that it took to connect.
    pub took: Duration,
}

pub struct Transport {
    dialer: Dialer,
    /// Taken out for each request and put back only after a good reply, so a request that fails,
    /// or is given up on, takes its connection with it.
    idle: Option<Connection>,
    heartbeat_uri: Uri,
    health_uri: Uri,
    headers: HeaderMap,
    credentials: Credentials,
    request_timeout: Duration,
    log: Arc<Log>,
    reply: Bytes,
}

impl Transport {
    fn new(recipe: TransportBuilder) -> crate::error::Result<Self> {
        let (core, log) = (recipe.core.clone(), Arc::clone(&recipe.log));
        let request_timeout = recipe.config.request_timeout;
        let credentials = Credentials::new(&recipe.config, Arc::clone(&log))?;
        let dialer = Dialer::new(recipe)?;
        let forwarder = dialer.proxy().filter(|_| !core.is_https());
        let unusable = || complaint("core-url", "has characters that HTTP does not allow");
        let uri = |route| {
            let start =
                if forwarder.is_some() { Position::BeforeScheme } else { Position::BeforePath };
            core.route(route)[start..].parse::<Uri>().map_err(|_| unusable())
        };
        let host = &core.url()[Position::BeforeHost..Position::AfterPort];
        let mut headers = HeaderMap::from_iter([
            (header::HOST, host.parse().map_err(|_| unusable())?),
            (header::USER_AGENT, HeaderValue::from_static(dial::AGENT)),
            (header::ACCEPT, HeaderValue::from_static("*/*")),
            (header::ACCEPT_ENCODING, HeaderValue::from_static("identity")),
        ]);
        if let Some(authorization) = forwarder.and_then(|proxy| proxy.authorization.clone()) {
            headers.insert(header::PROXY_AUTHORIZATION, authorization);
        }
        Ok(Self {
            heartbeat_uri: uri("/api/v1/workers/heartbeat")?,
            health_uri: uri("/api/health")?,
            dialer,
            idle: None,
            headers,
            credentials,
            request_timeout,
            log,
            reply: Bytes::new(),
        })
    }

    pub async fn check_health(&mut self) -> Result<(), Failure> {
        let health = self.glance(self.request(Method::GET, &self.health_uri, Bytes::new())).await?;
        if !health.status.is_success() {
            return Err(self.dialer.via(health.into_failure(&self.log)));
        } else if !health.is_html {
            return Ok(());
        }
        // Core serves its console at any wrong path. An empty beat stores nothing, and tells.
        match self.glance(self.heartbeat("{}".into())).await {
            Ok(beat) if matches!(beat.status.as_u16(), 400 | 401) && !beat.is_html => Ok(()),
            _ => Err(Failure::unreadable("is a web page, not Core's API (check core-url)")),
        }
    }

    /// An empty beat stores nothing. It gets a 400 with a right token, and a 401 with a wrong one.
    pub async fn check_token(&mut self) -> Result<(), Failure> {
        let beat = self.glance(self.heartbeat("{}".into())).await?;
        match beat.status.as_u16() {
            400 if !beat.is_html => Ok(()),
            200..300 => Err(Failure::unreadable("to an empty beat is not Core's (check core-url)")),
            _ => Err(self.dialer.via(beat.into_failure(&self.log))),
        }
    }

    /// Core's host, or the proxy.
    pub fn first_hop(&self) -> String {
        let host = || self.headers[header::HOST].to_str().unwrap_or_default().into();
        self.dialer.proxy().map_or_else(host, ToString::to_string)
    }

    pub async fn beat(&mut self, body: Bytes) -> Result<Answer, Failure> {
        let answer = timeout(self.request_timeout, self.post_or_repost(body)).await;
        answer.unwrap_or_else(|_| Err(self.timed_out()))
    }

    pub fn reply(&self) -> Bytes {
        self.reply.clone()
    }

    /// After a reply that made no sense, which may be a gateway's login page.
    pub async fn start_afresh(&mut self) {
        self.idle = None;
        self.credentials.reload().await;
    }

    fn timed_out(&self) -> Failure {
        self.dialer.via(Failure::timeout(self.request_timeout))
    }

    /// Core takes a repeated beat calmly, so neither a stale connection nor a stale token costs one.
    async fn post_or_repost(&mut self, body: Bytes) -> Result<Answer, Failure> {
        let (connection, is_reused) = self.connection().await?;
        let failure = match self.post(connection, body.clone()).await {
            Ok(answer) => return Ok(answer),
            Err(failure) => failure,
        };
        // Gateways refuse a token in many ways, and a 401 in mid-upload breaks the connection.
        let has_new_token = matches!(failure.cause, Cause::Status(300..500) | Cause::Broken)
            && self.credentials.reload().await;
        let was_stale = is_reused && matches!(failure.cause, Cause::Broken | Cause::Status(408));
        if !has_new_token && !was_stale {
            return Err(failure);
        }
        let (connection, _) = self.connection().await?;
        Ok(Answer { is_repeat: false, ..self.post(connection, body).await? })
    }

    async fn post(&mut self, mut connection: Connection, body: Bytes) -> Result<Answer, Failure> {
        let began = Instant::now();
        let response = self.send(&mut connection, self.heartbeat(body)).await?;
        if !response.status().is_success() {
            let refusal = connection.alongside(Summary::of(response)).await;
            return Err(self.dialer.via(refusal.into_failure(&self.log)));
        }
        let mut reply = std::mem::take(&mut self.reply);
        let read = connection.alongside(response::read_into(&mut reply, response)).await;
        let is_repeat = read.map_err(|failure| self.dialer.via(failure))?;
        (self.reply, self.idle) = (reply, Some(connection));
        Ok(Answer { is_repeat, took: began.elapsed() })
    }

    async fn glance(&mut self, request: Request<Body>) -> Result<Summary, Failure> {
        let limit = self.request_timeout;
        let exchange = async {
            let (mut connection, _) = self.connection().await?;
            let response = self.send(&mut connection, request).await?;
            let summary = connection.alongside(Summary::of(response)).await;
            self.idle = summary.status.is_success().then_some(connection);
            Ok(summary)
        };
        timeout(limit, exchange).await.unwrap_or_else(|_| Err(self.timed_out()))
    }

    /// Also returns whether it has been used before.
    async fn connection(&mut self) -> Result<(Connection, bool), Failure> {
        if let Some(mut connection) = self.idle.take()
            && connection.is_fit_for_reuse().await
        {
            return Ok((connection, true));
        }
        // Boxed, so that the usual beat does not carry a handshake's state about.
        Ok((Box::pin(self.dialer.connect()).await?, false))
    }

    async fn send(
        &self,
        connection: &mut Connection,
        request: Request<Body>,
    ) -> Result<response::Response, Failure> {
        connection.send(request).await.map_err(|error| self.dialer.via(Failure::exchange(&error)))
    }

    fn heartbeat(&self, body: Bytes) -> Request<Body> {
        let mut request = self.request(Method::POST, &self.heartbeat_uri, body);
        let headers = request.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.extend(self.credentials.header().map(|token| (header::AUTHORIZATION, token)));
        request
    }

    fn request(&self, method: Method, uri: &Uri, body: Bytes) -> Request<Body> {
        let mut request = Request::new(body.into());
        (*request.method_mut(), *request.uri_mut()) = (method, uri.clone());
        *request.headers_mut() = self.headers.clone();
        request
    }
}
