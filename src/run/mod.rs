//! One execution of a process: its stop signal, its output, and its end.

mod capture;
mod hook;
mod hosted;
mod progress;
mod rehearsal;

use std::ffi::{CStr, CString};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::Duration;
use std::{fmt, io};

use serde::Serialize;

use crate::error::{Error, Kind, Result};
use crate::sync::lease::{Lease, WorkerId};
use crate::sync::{self, Signal, lock};
use crate::sys::{Flag, Pollable, ThreadContext, fork};
use crate::wire::request::Stream;
pub use capture::Capture;
pub use hosted::HostedRun;
use progress::{Progress, Stage};
pub use rehearsal::Transcript;

/// Returns why it failed.
pub type Body = Arc<dyn Fn(&Run) -> Option<String> + Send + Sync>;

/// The worker, as a run sees it.
pub trait Owner: Send + Sync {
    fn thread_context(&self) -> ThreadContext;
    /// Acknowledges the start, and calls `begin`. Returns false if it is no longer on offer.
    fn confirm(&self, run: &Run) -> bool;
    fn decline(&self, run: &Run, reason: &str);
    /// Called under the process table's lock.
    fn was_signalled(&self, _: &Run, _: Stopper) {}
    /// Makes the process `stopping`, and calls `signal_stop`.
    fn stop(&self, run: &Run);
    /// Asks for `launch_due_hook` to be called later. Must not take the process table's lock.
    fn hook_got_no_thread(&self, run: &Run, first_error: Option<io::Error>);
    fn ended(&self, run: &Run, failure: Option<&str>, stopper: Option<Stopper>);
    /// Only a rehearsal has one.
    fn transcript(&self) -> Option<Transcript> {
        None
    }
}

/// Who asked a run to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stopper {
    /// An operator, through Core.
    Operator,
    /// This program, with [`Run::request_stop`].
    Host,
    /// The worker's shutdown.
    Shutdown,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ending {
    /// By itself, and well.
    Finished,
    /// Well, after it was asked to stop.
    Stopped,
    /// Badly.
    Failed,
}

/// What became of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcome {
    /// Core's id for it, if it had one.
    pub run_id: Option<i64>,
    /// How it ended.
    pub result: Ending,
    /// The start of the reason for a failure.
    pub reason: Option<String>,
}

impl Outcome {
    pub(crate) fn of(run: &Run, reason: Option<String>, stopper: Option<Stopper>) -> Self {
        let result = match (&reason, stopper) {
            (Some(_), _) => Ending::Failed,
            (None, Some(_)) => Ending::Stopped,
            (None, None) => Ending::Finished,
        };
        Self { run_id: run.id(), result, reason }
    }
}

pub struct Origin {
    pub name: Arc<str>,
    pub id: i64,
    pub tag: usize,
    /// The host reports this run's end, rather than a body's return.
    pub is_hosted: bool,
}

/// One execution of a process. Any thread may use it.
pub struct Run {
    stop: Signal,
    origin: Origin,
    c_name: CString,
    generation: u32,
    worker: WorkerId,
    me: Weak<Self>,
    owner: Arc<dyn Owner>,
    capture: Capture,
    stop_flag: Flag,
    progress: Mutex<Progress>,
    hooks_done: Condvar,
}

impl Run {
    pub(crate) fn new(
        origin: Origin,
        owner: Arc<dyn Owner>,
        capture: Capture,
        lease: Lease,
    ) -> Arc<Self> {
        Arc::new_cyclic(|me| Self {
            stop: Signal::default(),
            c_name: CString::new(&*origin.name).unwrap_or_default(),
            origin,
            generation: fork::generation(),
            worker: lease.id(),
            me: me.clone(),
            owner,
            capture,
            stop_flag: Flag::default(),
            progress: Mutex::new(Progress::new(lease)),
            hooks_done: Condvar::new(),
        })
    }

    /// The name of its process.
    pub fn name(&self) -> &str {
        &self.origin.name
    }

    /// The same, for C.
    pub fn c_name(&self) -> &CStr {
        &self.c_name
    }

    /// Core's id for it. A start that is delivered twice has the same id both times.
    pub fn id(&self) -> Option<i64> {
        Some(self.origin.id).filter(|&id| id != 0)
    }

    /// The [tag](crate::Job::tag) of its job.
    pub fn tag(&self) -> usize {
        self.origin.tag
    }

    /// Whether its job is [hosted](crate::Job::hosted).
    pub fn is_hosted(&self) -> bool {
        self.origin.is_hosted
    }

    /// The same run, for a thread that may outlive the borrow.
    pub fn share(&self) -> Arc<Self> {
        self.me.upgrade().expect("a run lives in the Arc that it was made in")
    }

    /// Whether it has been asked to stop, or has been reported. This is one atomic load.
    pub fn should_stop(&self) -> bool {
        self.stop.is_set()
    }

    /// Who asked it to stop, if anyone did before it was reported.
    pub fn stopper(&self) -> Option<Stopper> {
        self.check_own().ok().and_then(|()| lock(&self.progress).stopper)
    }

    /// Sleeps until the timeout or a stop, and returns [`should_stop`](Self::should_stop).
    pub fn wait_stop(&self, timeout: impl Into<Option<Duration>>) -> bool {
        match sync::after(timeout.into()) {
            // No stop can reach a forked child, so a wait for ever would be just that.
            None if self.is_inherited() => self.should_stop(),
            deadline => self.stop.wait(deadline),
        }
    }

    /// Resolves once [`should_stop`](Self::should_stop) is true. It works on any async runtime.
    pub async fn stopped(&self) {
        self.stop.wait_async().await;
    }

    /// Ready once [`should_stop`](Self::should_stop) is true. It lasts as long as the run.
    pub fn stop_pollable(&self) -> Result<Pollable> {
        self.check_own()?;
        let pollable =
            self.stop_flag.open().map_err(|error| Error::system("open a descriptor", error))?;
        if self.should_stop() {
            self.stop_flag.raise();
        }
        Ok(pollable)
    }

    /// Asks it to stop, just as a stop from Core does. `Closed` once it has been reported.
    pub fn request_stop(&self) -> Result {
        self.check_own()?;
        if lock(&self.progress).stage != Stage::Running {
            return Err(Kind::Closed.into());
        }
        self.owner.stop(self);
        Ok(())
    }

    /// Output that Core shows as information. It goes to Core alone, and never waits for it.
    pub fn stdout(&self) -> Output<'_> {
        Output { run: self, stream: Stream::Stdout }
    }

    /// Output that Core shows as errors.
    pub fn stderr(&self) -> Output<'_> {
        Output { run: self, stream: Stream::Stderr }
    }

    /// Queues output, which need not be whole lines or UTF-8. `Closed` once the run is reported.
    pub fn write(&self, stream: Stream, bytes: &[u8]) -> Result {
        self.check_own()?;
        self.capture.write(stream, bytes)
    }

    /// A pipe to Core, such as for a child's stdout. What is in it when the run ends is sent, and
    /// what comes later is discarded. Each open pipe takes a thread.
    pub fn open_output(&self, stream: Stream) -> Result<io::PipeWriter> {
        self.check_own()?;
        self.capture.open_pipe(stream)
    }

    fn is_inherited(&self) -> bool {
        self.generation != fork::generation()
    }

    fn check_own(&self) -> Result {
        if self.is_inherited() { Err(Kind::Forked.into()) } else { Ok(()) }
    }

    fn on_host_thread(
        &self,
        name: &str,
        work: impl FnOnce(&Self) + Send + 'static,
    ) -> io::Result<()> {
        let run = self.share();
        self.owner.thread_context().spawn(name, move || {
            run.worker.claim_thread();
            work(&run);
        })
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("name", &self.name()).field("id", &self.id()).finish()
    }
}

/// One of a run's two streams. A write fails only once the run has been reported.
#[derive(Clone, Copy, Debug)]
pub struct Output<'a> {
    run: &'a Run,
    stream: Stream,
}

impl io::Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.run.write(self.stream, bytes);
        written.map(|()| bytes.len()).map_err(|it| io::Error::new(io::ErrorKind::BrokenPipe, it))
    }

    /// In one piece, so that the lines of several threads do not mix.
    fn write_fmt(&mut self, text: fmt::Arguments) -> io::Result<()> {
        self.write_all(fmt::format(text).as_bytes())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
