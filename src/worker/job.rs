//! A process as its host describes it.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::{fmt, iter};

use tokio::runtime::Handle;

use crate::dispatch::{Task, TaskMaker, Work};
use crate::error::{Kind, Result, panics};
use crate::process::ProcessType;
use crate::run::{Rehearsal, Run};
use crate::sync::lock;

/// A process to [register](crate::Worker::register). Its name is trimmed, and must then be 1 to
/// 255 bytes. An error or a panic in a body makes the process `failed`.
pub struct Job {
    pub(super) name: String,
    pub(super) kind: ProcessType,
    /// An error here is kept for the registration to return.
    pub(super) work: Result<Work>,
    pub(super) tag: usize,
}

impl Job {
    /// Each run calls `body` on a thread of its own. Runs of one process never overlap.
    pub fn new<F>(name: impl Into<String>, kind: ProcessType, body: F) -> Self
    where
        F: FnMut(&Run) -> std::result::Result<(), Box<dyn Error>> + Send + 'static,
    {
        let body = Mutex::new(body);
        let body = move |run: &Run| {
            let call = || lock(&body)(run).err().map(|error| describe(&*error));
            panics::catch_hosts(call).unwrap_or_else(Some)
        };
        Self { name: name.into(), kind, work: Ok(Work::Thread(Arc::new(body))), tag: 0 }
    }

    /// Each run is a task on the tokio runtime that this is called in. A stop does not cancel it:
    /// await [`Run::stopped`]. On any other runtime, use a [hosted](Self::hosted) job.
    pub fn task<F, T>(name: impl Into<String>, kind: ProcessType, mut body: F) -> Self
    where
        F: FnMut(Arc<Run>) -> T + Send + 'static,
        T: Future<Output = std::result::Result<(), Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        let make = move |run| -> Task {
            let task = body(run);
            Box::pin(async { task.await.err().map(|error| describe(&*error)) })
        };
        let work = match Handle::try_current() {
            Ok(runtime) => Ok(Work::Task(TaskMaker::new(runtime, make).into())),
            Err(_) => Err(Kind::State.because("an async job must be made inside a tokio runtime")),
        };
        Self { name: name.into(), kind, work, tag: 0 }
    }

    /// The program takes each start with [`Worker::accept`](crate::Worker::accept), and runs it.
    pub fn hosted(name: impl Into<String>, kind: ProcessType) -> Self {
        Self { name: name.into(), kind, work: Ok(Work::Hosted), tag: 0 }
    }

    /// Any number, such as an index, for [`Run::tag`] to give back.
    pub fn tag(self, tag: usize) -> Self {
        Self { tag, ..self }
    }

    /// For a unit test: calls the body of a job from [`new`](Self::new) as a worker would, with no Core.
    ///
    /// ```
    /// use std::io::Write;
    /// use synapsys::{Job, ProcessType, State};
    ///
    /// let job = Job::new("loop", ProcessType::Endless, |run| {
    ///     writeln!(run.stdout(), "ready")?;
    ///     run.wait_stop(None);
    ///     Ok(())
    /// });
    /// let run = job.rehearse()?;
    /// run.wait_for_output("ready", None)?;
    /// run.request_stop()?;
    /// assert_eq!(run.wait_for_end(None)?.state, State::Idle);
    /// # Ok::<(), synapsys::Error>(())
    /// ```
    pub fn rehearse(self) -> Result<Rehearsal> {
        let Work::Thread(body) = self.work? else {
            return Err(Kind::Argument.because("only a job that runs on a thread can be rehearsed"));
        };
        Rehearsal::launch(&self.name, self.kind, self.tag, body)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("name", &self.name).field("kind", &self.kind).finish()
    }
}

/// An error and its causes, on one line.
fn describe(error: &(dyn Error + 'static)) -> String {
    let causes = iter::successors(Some(error), |&error| error.source());
    let text = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    if text.trim().is_empty() { "no reason was given".into() } else { text }
}
