//! A host's logger and subscriber are global, so this test has a program to itself.

use std::net::TcpListener;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use synapsys::Worker;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

/// For each call of the host's logger or subscriber: the method, and the thread's name.
static CALLS: Mutex<Vec<(&str, String)>> = Mutex::new(Vec::new());

fn note(method: &'static str) {
    let thread = std::thread::current().name().unwrap_or_default().to_owned();
    CALLS.lock().unwrap().push((method, thread));
}

fn calls_on(thread: &str) -> Vec<&'static str> {
    CALLS.lock().unwrap().iter().filter(|call| call.1 == thread).map(|call| call.0).collect()
}

struct Host;

impl log::Log for Host {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }
    fn log(&self, _: &log::Record) {
        note("log");
    }
    fn flush(&self) {}
}

impl Subscriber for Host {
    fn enabled(&self, _: &Metadata) -> bool {
        note("enabled");
        true
    }
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn event(&self, _: &Event) {
        note("event");
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn no_event_of_reqwest_runs_the_hosts_code_on_the_heartbeat_thread() {
    log::set_logger(&Host).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    tracing::subscriber::set_global_default(Host).unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (store, trouble) = Default::default();
    std::thread::spawn(|| devcore::server::serve(listener, "t", store, trouble));
    let worker = Worker::builder()
        .core_url(&url)
        .core_token("t")
        .worker_name("logged")
        .heartbeat_interval(Duration::from_secs(1))
        .start()
        .unwrap();
    let began = Instant::now();
    while worker.status().unwrap().counters.beats < 3 {
        assert!(began.elapsed() < Duration::from_secs(30), "the worker does not beat");
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(worker.status().unwrap().counters.failed_beats, 0);
    drop(worker);

    assert_eq!(calls_on("synapsys-beat"), [""; 0]);
    // reqwest logs one line for the connection. Nothing that could block is called for each beat.
    let mut calls = calls_on("synapsys-http");
    calls.retain(|&method| method != "enabled");
    assert_eq!(calls, ["log"]);
}
