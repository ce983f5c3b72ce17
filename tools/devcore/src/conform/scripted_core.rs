//! The Core of one scenario. It keeps every beat, and answers as the scenario says.
//!
//! Unlike `serve`, it refuses no beat, and it can send what the real Core never would.

use std::collections::BTreeMap;
use std::future::{IntoFuture, pending};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::runtime::{self, Runtime};

use super::observed::{Beat, Events};

pub const PATH_PREFIX: &str = "/core";
/// This keeps a client that never pauses from filling the memory with its beats.
const LATENCY: Duration = Duration::from_millis(20);
const SLOW_LATENCY: Duration = Duration::from_millis(300);

/// What Core wants of one process.
#[derive(Clone)]
pub struct Order {
    pub desired: &'static str,
    pub token: i64,
    pub run_id: Option<i64>,
    /// Core sends this in every reply. Otherwise it turns into `idle` once it has been carried out.
    pub is_repeated: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Behaviour {
    #[default]
    Answer,
    AnswerSlowly,
    AnswerOnceAndThenHang,
    Hang,
    Unavailable,
}

type ReplyEdit = Box<dyn Fn(&mut Value) + Send>;

#[derive(Default)]
pub struct Script {
    pub orders: BTreeMap<&'static str, Order>,
    pub behaviour: Behaviour,
    /// This changes each reply before it is sent.
    pub edit_reply: Option<ReplyEdit>,
    pub beats: Vec<Arc<Beat>>,
    /// The client has closed the connections of this many requests that hung.
    pub requests_given_up: usize,
}

impl Script {
    fn reply_to(&mut self, beat: &Beat) -> Value {
        let names = beat.entries().iter().filter_map(|entry| entry["name"].as_str());
        let entries: Vec<Value> = names.map(|name| self.entry_for(beat, name)).collect();
        let mut reply = json!({"processes": entries});
        if let Some(edit) = &self.edit_reply {
            edit(&mut reply);
        }
        reply
    }

    fn entry_for(&mut self, beat: &Beat, name: &str) -> Value {
        let process = beat.process(name);
        let mut entry = json!({
            "name": name,
            "type": process.entry["type"],
            "currentState": process.entry["currentState"],
            "ackToken": process.ack(),
            "desiredState": "idle",
            "desiredToken": 0,
        });
        if let Some(order) = self.orders.get_mut(name) {
            // As at the real Core, a stop stays in force until the process has stopped.
            let is_stop_under_way = order.desired == "stopping" && process.is_live();
            if process.ack() >= order.token && !order.is_repeated && !is_stop_under_way {
                order.desired = "idle";
            }
            entry["desiredState"] = order.desired.into();
            entry["desiredToken"] = order.token.into();
            if let Some(run_id) = order.run_id {
                entry["runId"] = run_id.into();
            }
        }
        entry
    }
}

struct Shared {
    script: Mutex<Script>,
    events_file: PathBuf,
}

impl Shared {
    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct ScriptedCore {
    shared: Arc<Shared>,
    address: SocketAddr,
    /// While Core is up, this owns its listener and its connections.
    runtime: Option<Runtime>,
    /// While Core is down, this keeps its port, and refuses connections.
    idle_socket: Option<TcpSocket>,
}

impl ScriptedCore {
    pub fn start(events_file: PathBuf) -> io::Result<Self> {
        let socket = bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let mut core = Self {
            shared: Arc::new(Shared { script: Mutex::default(), events_file }),
            address: socket.local_addr()?,
            runtime: None,
            idle_socket: Some(socket),
        };
        core.restart()?;
        Ok(core)
    }

    pub fn url(&self) -> String {
        format!("http://{}{PATH_PREFIX}", self.address)
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.shared.script()
    }

    pub fn events(&self) -> Events {
        Events::read(&self.shared.events_file)
    }

    /// Closes every connection, and refuses new ones. The orders are kept, as a database would.
    pub fn kill(&mut self) -> io::Result<()> {
        self.runtime = None;
        self.idle_socket = Some(bind(self.address)?);
        Ok(())
    }

    pub fn restart(&mut self) -> io::Result<()> {
        let Some(socket) = self.idle_socket.take() else { return Ok(()) };
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(async { socket.listen(128) })?;
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let routes = Router::new()
            .route(&format!("{PATH_PREFIX}/api/health"), get(async || json_response(&json!({}))))
            .fallback(hear_beat)
            .with_state(Arc::clone(&self.shared));
        runtime.spawn(axum::serve(listener, routes).into_future());
        self.runtime = Some(runtime);
        Ok(())
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    // The connections that a kill closed linger on the port.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn hear_beat(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut body: Value = serde_json::from_slice(&body).unwrap_or_default();
    if body == json!({}) {
        // A client may try its token with this, which is no beat. The real Core answers alike.
        return StatusCode::BAD_REQUEST.into_response();
    }
    if let Some(fields) = body.as_object_mut() {
        fields.remove("logs");
    }
    let authorization = headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
    let beat = Arc::new(Beat {
        at: Instant::now(),
        request_line: format!("{method} {}", uri.path()),
        authorization: authorization.map(String::from),
        body,
        events: Events::read(&shared.events_file),
    });
    let response = respond(&mut shared.script(), beat);
    let Some((response, latency)) = response else {
        let _request = HungRequest(shared);
        return pending().await;
    };
    tokio::time::sleep(latency).await;
    response
}

/// Returns the response and its delay, or `None` if the request is to hang.
fn respond(script: &mut Script, beat: Arc<Beat>) -> Option<(Response, Duration)> {
    script.beats.push(Arc::clone(&beat));
    let mut latency = LATENCY;
    match script.behaviour {
        Behaviour::Hang => return None,
        Behaviour::Unavailable => {
            return Some((StatusCode::SERVICE_UNAVAILABLE.into_response(), latency));
        }
        Behaviour::AnswerOnceAndThenHang => script.behaviour = Behaviour::Hang,
        Behaviour::AnswerSlowly => latency = SLOW_LATENCY,
        Behaviour::Answer => {}
    }
    Some((json_response(&script.reply_to(&beat)), latency))
}

fn json_response(value: &Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], format!("{value}\n")).into_response()
}

/// The server drops a request's future, and so this, when the client closes the connection.
struct HungRequest(Arc<Shared>);

impl Drop for HungRequest {
    fn drop(&mut self) {
        self.0.script().requests_given_up += 1;
    }
}
