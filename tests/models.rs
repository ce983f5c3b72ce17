//! The latch, the bell and the request for a shutdown, in every interleaving that loom can find.
//! The library's own files are compiled over models of the futex and the pollable flag.

#![allow(dead_code)]

use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, Ordering::SeqCst};
use loom::thread;

use sync::{Bell, Latch, Mail, Mailbox};

#[path = "../src/sync"]
mod sync {
    mod mailbox;
    mod wait;

    pub use loom::sync::{Mutex, MutexGuard};
    pub use mailbox::{Mail, Mailbox};
    pub use wait::{Bell, Latch};

    /// No wait here has a deadline, so a lost wake-up is a deadlock, which loom reports.
    pub type Deadline = Option<std::time::Instant>;

    pub fn has_passed(_: Deadline) -> bool {
        false
    }

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }
}

mod sys {
    use loom::sync::{Condvar, Mutex};

    pub type Pollable = i32;

    #[derive(Default)]
    pub struct Flag(Mutex<bool>, Condvar);

    loom::lazy_static! {
        pub static ref FLAG: Flag = Flag::default();
    }

    /// Each model has one flag, which its poller must be able to reach.
    impl Flag {
        pub fn open(&self) -> std::io::Result<Pollable> {
            Ok(0)
        }

        pub fn raise(&self) {
            *FLAG.0.lock().unwrap() = true;
            FLAG.1.notify_all();
        }

        pub fn lower(&self) {
            *FLAG.0.lock().unwrap() = false;
        }

        pub fn leave_parent(&self) {}

        pub fn poll(&self) {
            let mut is_up = self.0.lock().unwrap();
            while !*is_up {
                is_up = self.1.wait(is_up).unwrap();
            }
        }
    }

    pub mod futex {
        use loom::sync::atomic::{AtomicU32, Ordering::SeqCst};
        use loom::sync::{Condvar, Mutex};

        #[derive(Default)]
        pub struct Word(AtomicU32, Mutex<()>, Condvar);

        impl std::ops::Deref for Word {
            type Target = AtomicU32;

            fn deref(&self) -> &AtomicU32 {
                &self.0
            }
        }

        pub fn wait(word: &Word, expected: u32, _: crate::sync::Deadline) {
            let kernel = word.1.lock().unwrap();
            if word.load(SeqCst) == expected {
                drop(word.2.wait(kernel));
            }
        }

        pub fn wake_all(word: &Word) {
            let _kernel = word.1.lock().unwrap();
            word.2.notify_all();
        }
    }
}

fn model(world: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(world);
}

fn beside<T: Send + Sync + 'static, R: 'static>(
    shared: &Arc<T>,
    work: fn(&T) -> R,
) -> thread::JoinHandle<R> {
    let shared = Arc::clone(shared);
    thread::spawn(move || work(&shared))
}

#[test]
fn a_latch_is_set_by_one_caller_and_wakes_its_waiter() {
    model(|| {
        let latch = Arc::new(Latch::default());
        let setters = [beside(&latch, Latch::set), beside(&latch, Latch::set)];
        assert!(latch.wait(None));
        let firsts = setters.map(|setter| setter.join().unwrap());
        assert!(firsts[0] != firsts[1]);
    });
}

#[test]
fn a_bell_loses_no_ring() {
    model(|| {
        let shared = Arc::new((Bell::default(), AtomicBool::new(false)));
        let idle = beside(&shared, |(bell, _)| bell.ring());
        let eager = beside(&shared, |(bell, is_done)| {
            is_done.store(true, SeqCst);
            bell.ring();
        });
        assert_eq!(shared.0.wait_for(None, || shared.1.load(SeqCst).then_some(7)), Some(7));
        idle.join().and(eager.join()).unwrap();
    });
}

#[derive(Default)]
struct Events {
    waiting: Vec<&'static str>,
    has_heeded: bool,
}

impl Mail for Events {
    fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    fn has_heeded_interrupt(&self) -> bool {
        self.has_heeded
    }
}

/// As `Worker::next_event` does it, in a worker that has no heartbeat to help.
fn next_event(mailbox: &Mailbox<Events>, is_open: &mut bool) -> Option<&'static str> {
    if mailbox.interruption().is_set() && std::mem::take(is_open) {
        mailbox.put(|events| {
            events.has_heeded = true;
            events.waiting.insert(0, "shutdown");
        });
    }
    mailbox.take(|events| events.waiting.pop())
}

fn a_start_and_a_signal(next: fn(&Mailbox<Events>, &mut bool) -> Option<&'static str>) {
    let mailbox = Arc::new(Mailbox::<Events>::default());
    // Made here, so that no other thread races to make it.
    sys::FLAG.lower();
    let heartbeat = beside(&mailbox, |it| it.put(|events| events.waiting.insert(0, "start")));
    let handler = beside(&mailbox, |it| it.interrupt(|| {}));
    let mut is_open = true;
    let mut seen: Vec<_> =
        std::iter::repeat_with(|| next(&mailbox, &mut is_open)).flatten().take(2).collect();
    seen.sort_unstable();
    assert_eq!(seen, ["shutdown", "start"]);
    heartbeat.join().and(handler.join()).unwrap();
}

#[test]
fn a_shutdown_request_reaches_a_host_that_polls_the_descriptor() {
    model(|| {
        a_start_and_a_signal(|mailbox, is_open| {
            sys::FLAG.poll();
            next_event(mailbox, is_open)
        });
    });
}

#[test]
fn a_shutdown_request_reaches_a_host_that_waits() {
    model(|| {
        a_start_and_a_signal(|mailbox, is_open| {
            mailbox.wait_for(None, || next_event(mailbox, is_open))
        })
    });
}
