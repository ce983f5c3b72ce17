//! The latch, the wake-up and the request for a shutdown, in every interleaving that loom can find.
//! The library's own files are compiled over models of the futex and the pollable flag.

#![allow(dead_code)]

use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, Ordering::SeqCst};
use loom::thread;

use sync::{Latch, PollableQueue, Queue, Wakeup};

#[path = "../src/sync"]
mod sync {
    mod pollable_queue;
    mod wait;

    pub use loom::sync::{Mutex, MutexGuard};
    pub use pollable_queue::{PollableQueue, Queue};
    pub use wait::{Latch, Wakeup};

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
fn a_wakeup_is_never_lost() {
    model(|| {
        let shared = Arc::new((Wakeup::default(), AtomicBool::new(false)));
        let idle = beside(&shared, |(wakeup, _)| wakeup.wake());
        let eager = beside(&shared, |(wakeup, is_done)| {
            is_done.store(true, SeqCst);
            wakeup.wake();
        });
        assert_eq!(shared.0.wait_for(None, || shared.1.load(SeqCst).then_some(7)), Some(7));
        idle.join().and(eager.join()).unwrap();
    });
}

#[derive(Default)]
struct Events {
    waiting: Vec<&'static str>,
    has_handled: bool,
}

impl Queue for Events {
    fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    fn has_handled_interrupt(&self) -> bool {
        self.has_handled
    }
}

#[derive(Default)]
struct Worker {
    request: Latch,
    events: PollableQueue<Events>,
}

/// As `Worker::next_event` does it, in a worker that has no heartbeat to help.
fn next_event(worker: &Worker, is_open: &mut bool) -> Option<&'static str> {
    if worker.request.is_set() && std::mem::take(is_open) {
        worker.events.put(|events| {
            events.has_handled = true;
            events.waiting.insert(0, "shutdown");
        });
    }
    worker.events.take(|events| events.waiting.pop())
}

fn a_start_and_a_signal(next: fn(&Worker, &mut bool) -> Option<&'static str>) {
    let worker = Arc::new(Worker::default());
    // Made here, so that no other thread races to make it.
    sys::FLAG.lower();
    let heartbeat = beside(&worker, |it| it.events.put(|events| events.waiting.insert(0, "start")));
    let handler = beside(&worker, |it| {
        it.request.set_without_waking();
        it.events.interrupt();
    });
    let mut is_open = true;
    let mut seen: Vec<_> =
        std::iter::repeat_with(|| next(&worker, &mut is_open)).flatten().take(2).collect();
    seen.sort_unstable();
    assert_eq!(seen, ["shutdown", "start"]);
    heartbeat.join().and(handler.join()).unwrap();
}

#[test]
fn a_shutdown_request_reaches_a_host_that_polls_the_descriptor() {
    model(|| {
        a_start_and_a_signal(|worker, is_open| {
            sys::FLAG.poll();
            next_event(worker, is_open)
        });
    });
}

#[test]
fn a_shutdown_request_reaches_a_host_that_waits() {
    model(|| {
        a_start_and_a_signal(|worker, is_open| {
            worker.events.wait_for(None, || next_event(worker, is_open))
        })
    });
}
