//! Sets reqwest up for a new connection: the addresses, the proxy, TLS and the time limits.

use std::time::{Duration, Instant};

use reqwest::{Client, Url, redirect, retry};

use super::connection::Connection;
use super::failure::{Cause, Failure};
use super::proxy::Route;
use super::resolver::Resolver;
use super::tls::Tls;
use crate::config::Config;
use crate::sys;

pub struct Dialer {
    core: Url,
    pub route: Route,
    resolver: Resolver,
    tls: Tls,
    connect_timeout: Duration,
    request_timeout: Duration,
}

impl Dialer {
    pub fn new(config: &Config, core: Url, route: Route, tls: Tls) -> Self {
        let request_timeout = config.request_timeout;
        // It ends first, so that a message can say that connecting was the slow step.
        let connect_timeout = config.connect_timeout.min(request_timeout * 9 / 10);
        Self { core, route, resolver: Resolver::default(), tls, connect_timeout, request_timeout }
    }

    pub async fn new_connection(&mut self) -> Result<Connection, Failure> {
        let began = Instant::now();
        // `no_proxy` keeps reqwest from reading the environment.
        let mut builder = Client::builder().no_proxy();
        let first_hop = match &self.route {
            Route::Direct => &self.core,
            Route::Through(proxy) => {
                builder = builder.proxy(reqwest::Proxy::all(proxy.url.clone())?);
                &proxy.url
            }
            Route::Blocked(why) => return Err(Failure::new(Cause::Unreachable, why)),
        };
        let addresses = self.resolver.look_up(first_hop, self.connect_timeout).await?;
        let builder = sys::tcp::with_user_timeout(builder, self.request_timeout)
            .resolve_to_addrs(first_hop.host_str().unwrap_or_default(), addresses)
            .tls_backend_preconfigured(self.tls.reload().await)
            .connect_timeout(self.connect_timeout.saturating_sub(began.elapsed()))
            .user_agent(concat!("libsynapsys/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(retry::never());
        // Cargo would turn these on for us too, if a Rust host used them in its own reqwest.
        let builder = builder.http1_only().no_gzip().no_brotli().no_zstd().no_deflate();
        Ok(Connection::new(builder)?)
    }
}
