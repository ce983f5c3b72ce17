//! Opens a connection to Core: the lookup, TCP, a proxy's tunnel, and TLS.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::client::conn::http1;
use hyper::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use hyper::{Request, Uri};
use hyper_util::client::legacy::connect::{HttpConnector, dns::Name};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::SockRef;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;
use tower_service::Service;
use url::{Host, Url};

use super::TransportBuilder;
use super::connection::{Body, Connection, Stream};
use super::failure::{Cause, Failure};
use super::proxy::{Proxy, Route};
use super::resolver::Resolver;
use super::tls::Tls;
use crate::config::CoreUrl;
use crate::log::Log;

pub const AGENT: &str = concat!("libsynapsys/", env!("CARGO_PKG_VERSION"));

pub struct Dialer {
    core: CoreUrl,
    route: Route,
    resolver: Resolver,
    /// Only if Core or the proxy speaks it.
    tls: Option<Tls>,
    limit: Duration,
    log: Arc<Log>,
}

impl Dialer {
    pub fn new(recipe: TransportBuilder) -> crate::error::Result<Self> {
        let TransportBuilder { config, core, route, system_roots, log } = recipe;
        let needs_tls = system_roots.is_some();
        let has_files = config.ca_file.is_some() || config.client_cert_file.is_some();
        let tls = (needs_tls || has_files).then(|| Tls::new(&config, system_roots)).transpose()?;
        Ok(Self {
            core,
            route,
            resolver: Resolver::default(),
            tls: tls.filter(|_| needs_tls),
            limit: config.connect_timeout.min(config.request_timeout * 9 / 10),
            log,
        })
    }

    pub fn proxy(&self) -> Option<&Proxy> {
        match &self.route {
            Route::Through(proxy) => Some(proxy),
            Route::Direct | Route::Blocked(_) => None,
        }
    }

    pub async fn connect(&mut self) -> Result<Connection, Failure> {
        let first_hop = match &self.route {
            Route::Direct => self.core.url().clone(),
            Route::Through(proxy) => proxy.url.clone(),
            Route::Blocked(why) => return Err(Failure::unreachable(why.clone())),
        };
        let deadline = Instant::now() + self.limit;
        let socket =
            self.reach(&first_hop, deadline).await.map_err(|failure| match self.proxy() {
                Some(proxy) => failure.reworded(|text| format!("cannot reach {proxy}: {text}")),
                None => failure,
            })?;
        let connection = timeout_at(deadline, self.greet(socket)).await;
        connection.unwrap_or_else(|_| Err(Failure::connect_timeout())).map_err(|it| self.via(it))
    }

    /// Names the proxy, since a failure beyond it may be its own.
    pub fn via(&self, failure: Failure) -> Failure {
        match self.proxy() {
            Some(proxy) => failure.reworded(|text| format!("{text}; through {proxy}")),
            None => failure,
        }
    }

    async fn reach(&mut self, url: &Url, deadline: Instant) -> Result<TcpStream, Failure> {
        let (host, port) = host_and_port(url);
        let addresses = self.resolver.addresses(&host, port, self.limit).await?;
        // It races IPv6 with IPv4, and divides the time among the addresses.
        let mut connector = HttpConnector::new_with_resolver(Resolved(addresses));
        connector.set_connect_timeout(Some(deadline - Instant::now()));
        connector.set_keepalive(Some(Duration::from_secs(15)));
        connector.set_nodelay(true);
        match timeout_at(deadline, connector.call(Uri::from_static("http://resolved"))).await {
            Ok(Ok(socket)) => Ok(socket.into_inner()),
            Ok(Err(error)) => Err(Failure::connecting(&error)),
            Err(_) => Err(Failure::connect_timeout()),
        }
    }

    async fn greet(&mut self, socket: TcpStream) -> Result<Connection, Failure> {
        let second_handle = SockRef::from(&socket).try_clone().ok();
        let mut stream: Box<dyn Stream> = Box::new(socket);
        if let Some(tls) = &mut self.tls {
            let config = tls.refreshed(&self.log).await;
            if let Some(proxy) = self.proxy() {
                stream = secure(stream, &proxy.url, &config).await?;
                if self.core.is_https() {
                    stream = tunnel(stream, proxy, self.core.url()).await?;
                }
            }
            stream = secure(stream, self.core.url(), &config).await?;
        }
        Connection::over(stream, second_handle).await.map_err(|error| Failure::connecting(&error))
    }
}

fn host_and_port(url: &Url) -> (Host, u16) {
    let host = url.host().expect("an HTTP URL has a host").to_owned();
    (host, url.port_or_known_default().expect("an HTTP URL has a port"))
}

/// Adds TLS, if the URL asks for it.
async fn secure(
    stream: Box<dyn Stream>,
    url: &Url,
    config: &Arc<ClientConfig>,
) -> Result<Box<dyn Stream>, Failure> {
    if url.scheme() != "https" {
        return Ok(stream);
    }
    let name = match host_and_port(url).0 {
        Host::Domain(name) => ServerName::try_from(name).map_err(|it| Failure::connecting(&it))?,
        Host::Ipv4(address) => address.into(),
        Host::Ipv6(address) => address.into(),
    };
    let handshake = TlsConnector::from(Arc::clone(config)).connect(name, stream);
    Ok(Box::new(handshake.await.map_err(|error| Failure::handshake(&error))?))
}

async fn tunnel(
    stream: Box<dyn Stream>,
    proxy: &Proxy,
    to: &Url,
) -> Result<Box<dyn Stream>, Failure> {
    let (host, port) = host_and_port(to);
    let target = format!("{host}:{port}");
    let mut request = Request::connect(&target).header(HOST, &target).header(USER_AGENT, AGENT);
    if let Some(authorization) = &proxy.authorization {
        request = request.header(PROXY_AUTHORIZATION, authorization);
    }
    let request = request.body(Body::default()).map_err(|error| Failure::connecting(&error))?;
    let failed = |error: hyper::Error| Failure::connecting(&error);
    let (mut sender, engine) = http1::handshake(TokioIo::new(stream)).await.map_err(failed)?;
    let opened = async {
        let response = sender.send_request(request).await.map_err(failed)?;
        if !response.status().is_success() {
            let text = format!("the tunnel was refused with HTTP {}", response.status());
            return Err(Failure { cause: Cause::Unreachable, text });
        }
        hyper::upgrade::on(response).await.map_err(failed)
    };
    let engine = async { engine.with_upgrades().await.map_err(failed) };
    Ok(Box::new(TokioIo::new(tokio::try_join!(opened, engine)?.0)))
}

/// Hands the connector addresses that are already known.
#[derive(Clone)]
struct Resolved(Vec<SocketAddr>);

impl Service<Name> for Resolved {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        ready(Ok(self.0.clone().into_iter()))
    }
}
