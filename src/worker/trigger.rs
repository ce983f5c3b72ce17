//! The request for a shutdown, which a signal handler can make.

use std::fmt;
use std::future::IntoFuture;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::events::Events;
use super::lineage::Lineage;
use crate::sync::{Bell, Latch, Mailbox, Signal};
use crate::sys::{self, Waker};

/// Everything that the request must wake. It holds none of the host's closures, so they may hold it.
#[derive(Default)]
pub struct Trigger {
    pub lineage: Lineage,
    pub events: Mailbox<Events>,
    pub offers: Bell,
    /// Of the heartbeat thread.
    pub waker: Arc<Waker>,
    /// Follows the request, for tasks, which a signal handler cannot wake.
    pub closed: Signal,
    has_watcher: AtomicBool,
}

impl Trigger {
    /// Async-signal-safe. It only sets a flag and wakes those who will heed it.
    pub fn pull(&self) {
        if !self.lineage.is_inherited() {
            self.events.interrupt(|| {
                self.waker.wake();
                self.offers.ring();
            });
        } else if !self.lineage.is_claimed() {
            // The descriptors are still the parent's.
            self.request().set();
        }
    }

    pub fn request(&self) -> &Latch {
        self.events.interruption()
    }

    /// A worker that is off, or not started, has no thread to heed a request.
    fn watch(self: &Arc<Self>) {
        let trigger = Arc::clone(self);
        let watch = move || {
            trigger.request().wait(None);
            trigger.closed.set();
        };
        if !self.has_watcher.swap(true, SeqCst) {
            self.has_watcher.store(sys::thread::spawn("synapsys-wait", watch).is_ok(), SeqCst);
        }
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
pub struct ShutdownHandle(pub(super) Arc<Trigger>);

impl ShutdownHandle {
    /// Ends commands, withdraws offers and has every run asked to stop, while the beats go on.
    /// It is async-signal-safe, and never blocks.
    pub fn request(&self) {
        sys::host::keeping_errno(|| self.0.pull());
    }

    /// Whether a shutdown has been requested.
    pub fn is_requested(&self) -> bool {
        self.0.request().is_set()
    }
}

impl IntoFuture for ShutdownHandle {
    type Output = ();
    type IntoFuture = Pin<Box<dyn Future<Output = ()> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            if !self.is_requested() {
                self.0.watch();
                self.0.closed.wait_async().await;
            }
        })
    }
}

impl fmt::Debug for ShutdownHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShutdownHandle").field("is_requested", &self.is_requested()).finish()
    }
}
