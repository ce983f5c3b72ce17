use std::net::TcpListener;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};

use super::*;
use crate::config::{Level, Token};
use crate::sync::lock;
use crate::wire::request::{self, Identity};

/// Panics on its first reply, and shuts down after its second.
#[derive(Default)]
struct Buggy {
    replies: AtomicU64,
    ending: Mutex<Option<Deadlines>>,
}

impl Subject for Buggy {
    fn open_files(&self) -> Result {
        Ok(())
    }
    fn begin(&self) {}
    fn fail_to_begin(&self, error: &Error) {
        panic!("{error}");
    }
    fn attend(&self) -> Outlook {
        Outlook { ending: *lock(&self.ending), ..Outlook::default() }
    }
    fn revision(&self) -> u64 {
        self.replies.load(SeqCst)
    }
    fn report(&self) -> Vec<u8> {
        request::beat(
            &Identity { worker_name: "w", framework: "c", host: "h", heartbeat_interval: 1 },
            [].into_iter(),
        )
    }
    fn roster(&self) -> u64 {
        0
    }
    fn obey(&self, _: &mut Reply) -> usize {
        let mut ending = lock(&self.ending);
        assert!(self.replies.fetch_add(1, SeqCst) > 0, "a planted bug");
        ending.get_or_insert(Deadlines::within(None));
        0
    }
    fn tend(&self, _: Option<u64>) {}
    fn name_stragglers(&self) {}
    fn finish(&self) {}
}

#[test]
fn a_panic_is_reported_and_the_loop_goes_on() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let core = CoreUrl::parse(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
    std::thread::spawn(|| {
        devcore::server::serve(listener, "token", Default::default(), Default::default())
    });
    let (sender, messages) = mpsc::channel();
    let context = Arc::new(Context {
        config: Config {
            core_token: Token::parse("token").ok(),
            heartbeat_interval: Duration::from_secs(1),
            ..Config::default()
        },
        core,
        log: Log::new(Level::Info, move |level, message| sender.send((level, message)).unwrap())
            .into(),
        output: Buffer::new(|| {}).into(),
        health: Health::default(),
        waker: Arc::default(),
    });
    panics::install_quiet_hook();

    start(Arc::clone(&context), Arc::new(Buggy::default()), Patience::Wait)
        .unwrap()
        .join()
        .unwrap();

    let messages: Vec<_> = messages.try_iter().collect();
    assert!(
        matches!(&messages[..], [(Level::Error, text)] if text.contains("a planted bug")),
        "{messages:?}"
    );
    assert_eq!(
        context.health.vitals().beats,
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
