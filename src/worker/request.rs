//! The request for a shutdown, which a signal handler can make.
//!
//! A handler may take no lock. So a request only sets a flag and wakes threads, and the first of
//! those to run applies it, in `Dispatcher::apply_shutdown_request`.

use std::fmt;
use std::future::IntoFuture;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::events::EventQueue;
use super::fork::ForkOwner;
use crate::sync::{AsyncLatch, Latch, PollableQueue, Wakeup};
use crate::sys::{self, HeartbeatWaker};

/// The flag, and all that a request must wake. It holds none of the host's closures, so they may
/// hold it without making a cycle.
#[derive(Default)]
pub struct ShutdownRequest {
    pub requested: Arc<Latch>,
    pub fork_owner: ForkOwner,
    pub events: Arc<PollableQueue<EventQueue>>,
    /// Threads that wait in `accept` while there is no heartbeat.
    pub early_waiters: Arc<Wakeup>,
    pub heartbeat: Arc<HeartbeatWaker>,
    /// It follows `requested`, for async tasks, which a signal handler cannot wake.
    pub for_tasks: Arc<AsyncLatch>,
    has_thread_for_tasks: AtomicBool,
}

impl ShutdownRequest {
    /// This is async-signal-safe.
    pub fn request(&self) {
        sys::host::keeping_errno(|| {
            if self.fork_owner.is_inherited() {
                // The descriptors are still the parent's, so nothing is written to them.
                if self.fork_owner.may_be_adopted() {
                    self.requested.set();
                }
            } else if self.requested.set_without_waking() {
                self.heartbeat.wake();
                self.early_waiters.wake();
                self.events.interrupt();
                // This comes last, since a thread that waits for it may go on to free the worker.
                self.requested.wake();
            }
        });
    }

    /// In a forked child that adopts the worker, replaces the parent's descriptors.
    pub fn leave_parent(&self) {
        self.heartbeat.leave_parent();
        self.events.leave_parent();
        if self.requested.is_set() {
            self.events.interrupt();
        }
    }

    /// Starts a thread that passes the request on to tasks. A worker that is off, or not started,
    /// has no other thread that could.
    fn pass_on_to_tasks(&self) {
        if self.has_thread_for_tasks.swap(true, SeqCst) {
            return;
        }
        let (requested, for_tasks) = (Arc::clone(&self.requested), Arc::clone(&self.for_tasks));
        let spawned = sys::thread::spawn("synapsys-wait", move || {
            requested.wait(None);
            for_tasks.set();
        });
        self.has_thread_for_tasks.store(spawned.is_ok(), SeqCst);
    }
}

/// Requests a worker's shutdown from anywhere. Awaiting it waits for that request.
///
/// ```
/// let worker = synapsys::Worker::builder().enabled(false).start()?;
/// let handle = worker.shutdown_handle();
/// std::thread::spawn(move || handle.request());
/// worker.wait();
/// # Ok::<(), synapsys::Error>(())
/// ```
#[derive(Clone)]
pub struct ShutdownHandle(pub(super) Arc<ShutdownRequest>);

impl ShutdownHandle {
    /// Ends commands, withdraws offers and has every run asked to stop, while the beats go on.
    /// It is async-signal-safe, and never blocks.
    pub fn request(&self) {
        self.0.request();
    }

    /// Whether a shutdown has been requested.
    pub fn is_requested(&self) -> bool {
        self.0.requested.is_set()
    }
}

impl IntoFuture for ShutdownHandle {
    type Output = ();
    type IntoFuture = Pin<Box<dyn Future<Output = ()> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            if !self.is_requested() {
                self.0.pass_on_to_tasks();
                self.0.for_tasks.wait_async().await;
            }
        })
    }
}

impl fmt::Debug for ShutdownHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShutdownHandle").field("is_requested", &self.is_requested()).finish()
    }
}
