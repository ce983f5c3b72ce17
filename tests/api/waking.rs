//! Who is woken, and on which thread.

use std::future::IntoFuture;
use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;

use devcore::beat::Desired;
use synapsys::{Budget, ErrorKind, Event, Job, ProcessType};

use crate::support::Core;

/// An executor at its most direct: a wake-up polls the task there and then.
struct InlineTask {
    future: Mutex<Pin<Box<dyn Future<Output = ()> + Send>>>,
    woken_on: mpsc::Sender<Option<String>>,
}

impl InlineTask {
    /// Returns the names of the threads that wake it.
    fn spawn(future: impl Future<Output = ()> + Send + 'static) -> mpsc::Receiver<Option<String>> {
        let (woken_on, threads) = mpsc::channel();
        Arc::new(Self { future: Mutex::new(Box::pin(future)), woken_on }).poll();
        threads
    }

    fn poll(self: &Arc<Self>) {
        let waker = Waker::from(Arc::clone(self));
        let _ = self.future.lock().unwrap().as_mut().poll(&mut Context::from_waker(&waker));
    }
}

impl Wake for InlineTask {
    fn wake(self: Arc<Self>) {
        self.poll();
        self.woken_on.send(thread::current().name().map(Into::into)).unwrap();
    }
}

fn hosted(name: &str) -> Job {
    Job::hosted(name, ProcessType::Endless)
}

#[test]
fn a_waker_may_poll_inline_and_call_the_library() {
    let core = Core::new();
    let worker = Arc::new(core.worker().job(hosted("a")).start().unwrap());
    core.command("a", Desired::Running);
    let run = worker.accept(None, None).unwrap();
    let on_stop = InlineTask::spawn(async move {
        run.stopped().await;
        run.complete().unwrap();
    });
    core.settles("a", "running");
    core.command("a", Desired::Stopping);
    core.settles("a", "idle");

    let on_request = InlineTask::spawn(worker.shutdown_handle().into_future());
    let on_finish = InlineTask::spawn(async move {
        worker.shutdown_async(Budget::Unlimited).await.unwrap();
    });
    let threads = [on_stop.recv(), on_request.recv()].map(Result::unwrap);
    // The shutdown may have been over before that task first waited, and then nothing wakes it.
    for thread in threads.into_iter().chain(on_finish.recv()) {
        assert_ne!(thread.as_deref(), Some("synapsys-beat"));
    }
}

#[test]
fn a_removal_wakes_those_that_wait_for_the_process() {
    let core = Core::new();
    for is_started in [false, true] {
        let worker = core.worker().job(hosted("a")).job(hosted("busy")).build().unwrap();
        if is_started {
            worker.start().unwrap();
        }
        thread::scope(|scope| {
            let waiters = [(); 3].map(|()| scope.spawn(|| worker.accept(Some("a"), None)));
            if is_started {
                core.command("busy", Desired::Running);
                worker.accept(Some("busy"), None).unwrap().complete().unwrap();
            }
            worker.remove("a").unwrap();
            for waiter in waiters {
                assert_eq!(waiter.join().unwrap().unwrap_err().kind(), ErrorKind::Argument);
            }
        });
    }
}

#[test]
fn every_start_finds_a_thread_and_a_shutdown_wakes_the_rest() {
    let core = Core::new();
    let names: Vec<_> = (0..40).map(|number| format!("p{number}")).collect();
    let worker = core.worker().build().unwrap();
    for name in &names {
        worker.register(hosted(name)).unwrap();
    }
    let (accepted, runs) = mpsc::channel();
    thread::scope(|scope| {
        // Half of the processes have a thread of their own, and as many threads wait for any.
        for name in names[..20].iter().map(|name| Some(&**name)).chain([None; 20]) {
            let (worker, accepted) = (&worker, accepted.clone());
            scope.spawn(move || {
                let error = loop {
                    match worker.accept(name, None) {
                        Ok(run) => accepted.send(run).unwrap(),
                        Err(error) => break error,
                    }
                };
                assert_eq!(error.kind(), ErrorKind::Closed);
            });
        }
        worker.start().unwrap();
        for name in &names {
            core.command(name, Desired::Running);
        }
        for run in runs.iter().take(names.len()) {
            run.complete().unwrap();
        }
        worker.request_shutdown();
    });
}

#[test]
fn a_blocking_shutdown_ends_the_events_with_finished() {
    let worker = Core::new().worker().start().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| worker.shutdown(Budget::Configured).unwrap());
        let events: Vec<_> = std::iter::from_fn(|| worker.next_event(None).ok()).collect();
        assert_eq!(events, [Event::Shutdown, Event::Finished(Ok(()))]);
    });
}
