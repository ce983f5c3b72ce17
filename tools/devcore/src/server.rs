//! Core's health, heartbeat and operator routes.

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::serve::ListenerExt;
use serde::{Deserialize, Serialize};

use crate::beat::{Beat, Desired};
use crate::model::{Core, Refusal};
use crate::store::Store;
use crate::trouble::Trouble;
use crate::writer::Writer;

struct Service {
    authorization: String,
    store: Mutex<Store>,
    trouble: Trouble,
    writer: Writer,
}

type Shared = State<Arc<Service>>;

impl Service {
    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Saves before it answers, so that nobody hears of a change that a kill could undo.
    /// A request whose client hangs up while it waits is dropped, and so rolled back.
    async fn commit<T>(
        &self,
        rows: usize,
        change: impl FnOnce(&mut Core) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let _turn = self.writer.take().await?;
        self.trouble.write(rows).await;
        let mut store = self.store();
        let outcome = change(&mut store.core)?;
        store
            .commit()
            .map_err(|error| Refusal::new(500, format!("cannot save the state: {error}")))?;
        Ok(outcome)
    }
}

/// Serves until the process ends.
pub fn serve(listener: TcpListener, token: &str, store: Store, trouble: Trouble) -> io::Result<()> {
    let authorization = format!("Bearer {token}");
    let service = Arc::new(Service {
        authorization,
        store: store.into(),
        trouble,
        writer: Writer::default(),
    });
    let routes = Router::new()
        .route("/api/v1/workers/heartbeat", post(heartbeat))
        .route("/api/processes", get(processes))
        .route("/api/processes/{id}/desired-state", put(command))
        .route("/api/executions/{id}/logs", get(logs))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&service), authorize))
        .route("/api/health", get(async || json(&serde_json::json!({"Status": "ok"}))))
        .layer(DefaultBodyLimit::disable())
        .with_state(service);
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?
            .tap_io(|socket| drop(socket.set_nodelay(true)));
        axum::serve(listener, routes).await
    })
}

async fn authorize(
    State(service): Shared,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    match request.headers().get(header::AUTHORIZATION) {
        Some(given) if *given == service.authorization => Ok(next.run(request).await),
        _ => Err(Refusal::new(401, "the bearer token is missing or wrong")),
    }
}

async fn heartbeat(State(service): Shared, body: Bytes) -> Result<Response, Refusal> {
    service.trouble.meet_beat().await?;
    let beat: Beat = parse(&body)?;
    let rows = beat.processes.len() + beat.logs.len();
    service.commit(rows, |core| core.heartbeat(beat)).await.map(|reply| json(&reply))
}

async fn processes(State(service): Shared) -> Response {
    json(&service.store().core.list())
}

async fn command(
    State(service): Shared,
    Path(id): Path<u64>,
    body: Bytes,
) -> Result<StatusCode, Refusal> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Order {
        desired_state: Desired,
    }
    let order: Order = parse(&body)?;
    service.commit(1, |core| core.command(id, order.desired_state)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn logs(State(service): Shared, Path(id): Path<u64>) -> Result<Response, Refusal> {
    service.store().core.lines(id).map(|lines| json(&lines))
}

fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body).map_err(|error| Refusal::new(400, error))
}

/// With the real Core's habits, which a client must cope with: escapes, a newline, and chunks.
fn json(value: &impl Serialize) -> Response {
    let text =
        serde_json::to_string(value).expect("strings and integers always encode into memory");
    let text = text.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026") + "\n";
    let is_chunked = text.len() > 2048;
    let body = Body::from(text);
    let body = if is_chunked { Body::from_stream(body.into_data_stream()) } else { body };
    ([(header::CONTENT_TYPE, "application/json")], body).into_response()
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(self.0).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), self.1 + "\n")
            .into_response()
    }
}
