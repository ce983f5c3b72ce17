use std::net::TcpListener;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::*;
use crate::config::{Config, CoreUrl, Level, Token};
use crate::error::panics;
use crate::log::Log;
use crate::sync::lock;
use crate::transport::TransportBuilder;
use crate::wire::reply::Reply;
use crate::wire::request::{self, Identity};

/// Panics on its first reply, and shuts down after its second.
#[derive(Default)]
struct Buggy {
    replies: AtomicU64,
    deadlines: Mutex<Option<Deadlines>>,
}

impl ScheduleSource for Buggy {
    fn run_due_work(&self) {}
    fn schedule_inputs(&self) -> ScheduleInputs {
        ScheduleInputs { deadlines: *lock(&self.deadlines), ..ScheduleInputs::default() }
    }
}

impl BeatSource for Buggy {
    fn beat_begins(&self) {}
    fn revision(&self) -> u64 {
        self.replies.load(SeqCst)
    }
    fn take_report(&self, identity: &Identity) -> (u64, Vec<u8>) {
        (self.revision(), request::beat(identity, [].into_iter()))
    }
    fn apply_reply(&self, _: &Reply) -> usize {
        let mut deadlines = lock(&self.deadlines);
        assert!(self.replies.fetch_add(1, SeqCst) > 0, "a planted bug");
        deadlines.get_or_insert(Deadlines::within(None));
        0
    }
    fn beat_ended(&self, _: Option<u64>) {}
    fn state_at_crash(&self, _: &Identity, _: &str) -> CrashState {
        CrashState::default()
    }
}

#[test]
fn a_panic_is_reported_and_the_loop_goes_on() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let core = CoreUrl::parse(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
    std::thread::spawn(|| {
        devcore::server::serve(listener, "token", Default::default(), Default::default())
    });
    let (sender, messages) = mpsc::channel();
    let config = Config {
        worker_name: Some("w".into()),
        core_token: Token::parse("token").ok(),
        heartbeat_interval: Duration::from_secs(1),
        ..Config::default()
    };
    let log = Log::new(Level::Info, move |level, message| sender.send((level, message)).unwrap());
    let log = Arc::new(log);
    let transport = TransportBuilder::new(&config, &core, log.clone()).build().unwrap();
    let context = HeartbeatContext::new(config, core, log, Arc::default(), Arc::default());
    let worker = Arc::new(Buggy::default());
    panics::install_quiet_hook();

    let preparation = Preparation::new(context.clone(), worker.clone(), worker).unwrap();
    let mut heartbeat = preparation.check_core(transport).unwrap();
    heartbeat.beat_until_shutdown();
    heartbeat.send_final_beats();

    let messages: Vec<_> = messages.try_iter().collect();
    assert!(
        matches!(&messages[..], [(Level::Error, text)] if text.contains("a planted bug")),
        "{messages:?}"
    );
    assert_eq!(
        context.health.snapshot().beats,
        2,
        "one ordinary beat after the panic, and the final one"
    );
}

#[test]
fn the_last_quarter_of_a_budget_is_kept_for_the_final_beat_up_to_a_second() {
    for (budget, kept) in [(2000, 500), (10_000, 1000), (0, 0)] {
        let ending = Deadlines::within(Some(Duration::from_millis(budget)));
        assert_eq!(ending.final_beat.unwrap() - ending.runs.unwrap(), Duration::from_millis(kept));
    }
}
