//! A latch that async tasks can await too.
//!
//! To wake a task is to call its `Waker`, which is the host's code. It may block, or poll the task
//! there and then. So it is never called on the heartbeat thread or under a lock.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::{Deadline, Latch, lock};
use crate::sys;

#[derive(Default)]
pub struct AsyncLatch {
    latch: Latch,
    tasks: Notify,
    waiting_tasks: AtomicUsize,
}

impl AsyncLatch {
    /// Sets it and wakes its waiters. The heartbeat thread may call this.
    pub fn set(self: &Arc<Self>) {
        if !self.set_without_waking() {
            return;
        }
        self.latch.wake();
        if self.has_waiting_tasks() {
            let latch = Arc::clone(self);
            on_another_thread("synapsys-wake", move || latch.wake());
        }
    }

    /// Returns whether this call was the one that set it. Its waiters sleep on until `wake`.
    pub fn set_without_waking(&self) -> bool {
        self.latch.set_without_waking()
    }

    /// Once it is set, false means that `wake` will call none of the host's code.
    pub fn has_waiting_tasks(&self) -> bool {
        self.waiting_tasks.load(SeqCst) > 0
    }

    /// Wakes threads, and calls the wakers of tasks on this thread.
    pub fn wake(&self) {
        self.latch.wake();
        self.tasks.notify_waiters();
    }

    pub fn is_set(&self) -> bool {
        self.latch.is_set()
    }

    pub fn wait(&self, deadline: Deadline) -> bool {
        self.latch.wait(deadline)
    }

    pub async fn wait_async(&self) {
        // The task is counted before it looks, so whoever sets the latch later sees the count.
        self.waiting_tasks.fetch_add(1, SeqCst);
        let _counted = CountedTask(&self.waiting_tasks);
        let notified = self.tasks.notified();
        if !self.is_set() {
            notified.await;
        }
    }
}

/// Takes a task off the count, also when its future is dropped unfinished.
struct CountedTask<'a>(&'a AtomicUsize);

impl Drop for CountedTask<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Does `work` on a new thread. If the system gives none, the caller does it, since a wake-up that
/// is lost is worse than one on the wrong thread.
pub fn on_another_thread(name: &str, work: impl FnOnce() + Send + 'static) {
    let work = Arc::new(Mutex::new(Some(work)));
    let do_once = move || {
        let work = lock(&work).take();
        if let Some(work) = work {
            work();
        }
    };
    if sys::thread::spawn(name, do_once.clone()).is_err() {
        do_once();
    }
}
