//! One connection to Core, as a reqwest client that may connect only once.
//!
//! Left alone, reqwest replaces a closed connection silently, with the old addresses and
//! certificates. Here the request fails instead, and the caller makes a new `Connection`.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use reqwest::header::ACCEPT_ENCODING;
use reqwest::{Body, Client, ClientBuilder, RequestBuilder};
use tower::layer::layer_fn;
use tower::{BoxError, Service, ServiceExt, service_fn};

use super::failure::{Cause, Failure};
use super::response::Response;
use crate::sys::fork::Gate;
use crate::wire::reply_body::ReplyBody;

/// After this long, Core's name is looked up again, and the certificates are read again.
const LIFETIME: Duration = Duration::from_secs(4 * 60);

#[derive(Clone)]
pub struct Connection {
    pub client: Client,
    connected_at: Arc<OnceLock<Instant>>,
}

impl Connection {
    /// The first request opens the socket.
    pub fn new(builder: ClientBuilder) -> reqwest::Result<Self> {
        let connected_at = Arc::new(OnceLock::new());
        let for_layer = Arc::clone(&connected_at);
        let layer = layer_fn(move |connector| {
            let at = Arc::clone(&for_layer);
            service_fn(move |to| connect_once(Clone::clone(&connector), to, Arc::clone(&at)))
        });
        let client = builder.connector_layer(layer).pool_idle_timeout(None).build()?;
        Ok(Self { client, connected_at })
    }

    pub fn is_old(&self) -> bool {
        self.connected_at.get().is_some_and(|at| at.elapsed() >= LIFETIME)
    }

    pub async fn send(
        self,
        request: RequestBuilder,
        reply: ReplyBody,
    ) -> Result<Response, Failure> {
        let mut request = request.header(ACCEPT_ENCODING, "identity").build()?;
        // Bytes that came unasked would pass for this reply, and make every later one a beat late.
        let_runtime_turn().await;
        // reqwest logs a line for each request whose body it could send again, and a logger can
        // block. A wrapped body cannot be sent again.
        let body = request.body_mut().take().unwrap_or_default();
        *request.body_mut() = Some(Body::wrap(body));
        let began = Instant::now();
        let response = self.client.execute(request).await?;
        let sent_at = self.connected_at.get().map_or(began, |&at| at.max(began));
        Response::read(response, reply, sent_at).await
    }
}

/// Lets reqwest's tasks see what has arrived, and close the socket of a dropped connection. The
/// runtime stands still between beats. It polls sockets in one turn, and runs tasks in the next.
pub async fn let_runtime_turn() {
    tokio::task::yield_now().await;
    tokio::task::yield_now().await;
}

async fn connect_once<Target, Connector: Service<Target, Error = BoxError>>(
    connector: Connector,
    target: Target,
    connected_at: Arc<OnceLock<Instant>>,
) -> Result<Connector::Response, BoxError> {
    if connected_at.get().is_some() {
        return Err(Failure::new(Cause::Broken, "the connection broke: it was closed").into());
    }
    let mut connecting = pin!(connector.oneshot(target));
    let stream = poll_fn(|context| {
        // A child forked in mid-handshake would hang in `exit`, on the lock of AWS-LC's random
        // numbers. At debug level reqwest calls the host's logger here, which no lock may cover.
        let _gate = (log::max_level() < log::Level::Debug).then(Gate::hold);
        connecting.as_mut().poll(context)
    });
    let stream = stream.await.map_err(|error| Failure::from_connect(&*error))?;
    connected_at.get_or_init(Instant::now);
    Ok(stream)
}
