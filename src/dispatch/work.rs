//! What a process does when it is started, and where.

use std::future;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use tokio::runtime::Handle;

use crate::error::panics;
use crate::run::{Body, Run, Runner};
use crate::sync::lock;

/// It holds the host's closures, so it is never dropped under a lock.
#[derive(Clone)]
pub enum Work {
    Hosted,
    Thread(Body),
    Task(Arc<TaskMaker>),
}

impl Work {
    pub fn runner(&self) -> Runner {
        match self {
            Self::Hosted => Runner::Host,
            Self::Thread(_) => Runner::Thread,
            Self::Task(_) => Runner::Task,
        }
    }
}

/// It resolves to why it failed, if it did.
pub type Task = Pin<Box<dyn Future<Output = Option<String>> + Send>>;

/// An async job's closure, and the host's runtime on which its tasks go.
pub struct TaskMaker {
    runtime: Handle,
    make: Mutex<Box<dyn FnMut(Arc<Run>) -> Task + Send>>,
}

impl TaskMaker {
    pub fn new(runtime: Handle, make: impl FnMut(Arc<Run>) -> Task + Send + 'static) -> Self {
        Self { runtime, make: Mutex::new(Box::new(make)) }
    }

    /// Call it with no lock held, since a runtime that has ended drops the task at once.
    fn spawn(self: Arc<Self>, run: Arc<Run>) {
        let guard = FailOnDrop(run);
        self.runtime.clone().spawn(async move {
            let run = &guard.0;
            let failure = self.perform(Arc::clone(run)).await;
            run.body_returned(failure);
        });
    }

    /// A panic, in the closure or in its future, becomes the run's failure.
    async fn perform(self: Arc<Self>, run: Arc<Run>) -> Option<String> {
        let mut task = pin!(async {
            let task = lock(&self.make)(run);
            task.await
        });
        let poll = |context: &mut Context| {
            let polled = panics::catch_hosts(|| task.as_mut().poll(context));
            polled.unwrap_or_else(|panic| Poll::Ready(Some(panic)))
        };
        future::poll_fn(poll).await
    }
}

/// Confirms the reserved runs of one reply, and then spawns their tasks. It waits for the disk and
/// for Core, which a thread of the host's runtime must not.
pub fn start_tasks(mut tasks: Vec<(Arc<Run>, Arc<TaskMaker>)>) {
    tasks.retain(|(run, _)| run.confirm().is_ok());
    for (run, maker) in tasks {
        run.wait_for_release(None);
        maker.spawn(run);
    }
}

/// Fails a run whose task is dropped before its end.
struct FailOnDrop(Arc<Run>);

impl Drop for FailOnDrop {
    fn drop(&mut self) {
        self.0.abandon("its async runtime has shut down");
    }
}
