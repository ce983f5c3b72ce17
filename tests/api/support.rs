//! A devcore on loopback, and a way to wait.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use devcore::beat::Desired;
use devcore::operator::Operator;
use synapsys::{Builder, Worker};

pub struct Core {
    pub url: String,
    pub operator: Operator,
}

pub fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            Some(value) => return value,
            None => assert!(began.elapsed() < Duration::from_secs(30), "it never happened"),
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Core {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (store, trouble) = Default::default();
        std::thread::spawn(|| devcore::server::serve(listener, "token", store, trouble));
        Self { operator: Operator::new(&url, "token"), url }
    }

    pub fn worker(&self) -> Builder {
        let builder = Worker::builder().core_url(&self.url).core_token("token").worker_name("w");
        // The default folder is in the home of whoever runs the tests.
        builder.state_dir("off").heartbeat_interval(Duration::from_secs(1)).prompt_reports(true)
    }

    pub fn command(&self, name: &str, desired: Desired) {
        self.operator.command(&until(|| self.operator.find(name, None).ok()), desired).unwrap();
    }

    pub fn settles(&self, name: &str, state: &str) {
        until(|| {
            let it = self.operator.find(name, None).ok()?;
            (it.current_state == state && it.ack_token == it.desired_token).then_some(())
        });
    }

    pub fn run(&self, name: &str, then: &str) {
        self.command(name, Desired::Running);
        self.settles(name, then);
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        let execution = *self.operator.find(name, None).unwrap().execution_ids.last().unwrap();
        self.operator.lines(execution).unwrap().into_iter().map(|line| line.message).collect()
    }
}
