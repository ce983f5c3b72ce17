//! A run, as the host's code holds it. `transitions.rs` and `hook.rs` have the calls that move it on.

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::Duration;
use std::{fmt, io};

use super::capture::Capture;
use super::outcome::{Stopper, Transcript};
use super::progress::{Progress, Stage};
use crate::error::{Error, Kind, Result};
use crate::log::Log;
use crate::output::{ContinuedBy, RunOutput};
use crate::process::ProcessType;
use crate::sync::lease::{Lease, WorkerId};
use crate::sync::{self, AsyncLatch, Latch, lock};
use crate::sys::{Flag, Pollable, ThreadContext, fork};
use crate::wire::request::Stream;

/// A job's code. It returns why it failed, if it did.
pub type Body = Arc<dyn Fn(&Run) -> Option<String> + Send + Sync>;

/// The worker, as a run sees it. A run calls it with no lock held.
pub trait Owner: Send + Sync {
    /// Acknowledges the start, and calls `begin`. Returns false if it is no longer on offer.
    fn confirm(&self, run: &Run) -> bool;
    /// The run was reserved, and cannot begin.
    fn decline(&self, run: &Run, reason: &str);
    /// Makes the process `stopping`, and calls `signal_stop` and then `deliver_stop`.
    fn stop(&self, run: &Run, by: Stopper);
    /// The run's body and hooks have returned, and its last lines are queued.
    fn end(&self, run: &Run, failure: Option<&str>, stopper: Option<Stopper>);
    fn is_rehearsal(&self) -> bool {
        false
    }
    /// Only a rehearsal has one.
    fn transcript(&self) -> Option<Transcript> {
        None
    }
}

/// What all the runs of one worker share.
pub struct RunContext {
    /// What threads for bodies and hooks inherit.
    pub threads: ThreadContext,
    pub log: Arc<Log>,
    /// A stop hook got no thread, so the owner must deliver the stops of its runs again.
    pub has_deferred_hooks: AtomicBool,
}

impl RunContext {
    /// Call it on the host's thread whose signal mask its code is to get.
    pub fn new(log: Arc<Log>) -> Arc<Self> {
        let threads = ThreadContext::of_this_thread();
        Arc::new(Self { threads, log, has_deferred_hooks: AtomicBool::new(false) })
    }
}

/// Who does a run's work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    /// The host takes the start, and reports the end.
    Host,
    Thread,
    Task,
}

/// What a run is a run of.
pub struct Origin {
    pub name: Arc<str>,
    /// Core's id for the run.
    pub id: Option<i64>,
    pub tag: usize,
    pub kind: ProcessType,
    pub runner: Runner,
}

/// One execution of a process. Any thread may use it.
pub struct Run {
    pub(super) stop: AsyncLatch,
    /// It is raised whenever `stop` is set.
    pub(super) stop_descriptor: Flag,
    /// The host has been told of the stop, or has a way to learn of it that cannot be watched.
    pub(super) has_told_of_stop: AtomicBool,
    /// Its body is to wait for `released`.
    pub(super) is_held: AtomicBool,
    pub(super) released: Latch,
    /// The host has stopped waiting for `released`, and wants an event.
    pub(super) wants_begin_event: AtomicBool,
    pub(super) origin: Origin,
    c_name: CString,
    /// It tells the program that made the run from a forked child.
    generation: u32,
    worker: WorkerId,
    me: Weak<Self>,
    pub(super) owner: Arc<dyn Owner>,
    pub(super) context: Arc<RunContext>,
    pub(super) capture: Capture,
    pub(super) progress: Mutex<Progress>,
    /// It is notified when a hook's thread is done.
    pub(super) hook_returned: Condvar,
}

impl Run {
    pub(crate) fn new(
        origin: Origin,
        owner: Arc<dyn Owner>,
        context: Arc<RunContext>,
        capture: Capture,
        lease: Lease,
    ) -> Arc<Self> {
        Arc::new_cyclic(|me| Self {
            stop: AsyncLatch::default(),
            has_told_of_stop: AtomicBool::new(false),
            is_held: AtomicBool::new(false),
            released: Latch::default(),
            wants_begin_event: AtomicBool::new(false),
            c_name: CString::new(&*origin.name).unwrap_or_default(),
            origin,
            generation: fork::generation(),
            worker: lease.id(),
            me: me.clone(),
            owner,
            context,
            capture,
            stop_descriptor: Flag::default(),
            progress: Mutex::new(Progress::new(lease)),
            hook_returned: Condvar::new(),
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
        self.origin.id.filter(|&id| id != 0)
    }

    /// The [tag](crate::Job::tag) of its job.
    pub fn tag(&self) -> usize {
        self.origin.tag
    }

    /// Whether its job is [hosted](crate::Job::hosted).
    pub fn is_hosted(&self) -> bool {
        self.origin.runner == Runner::Host
    }

    pub(crate) fn runner(&self) -> Runner {
        self.origin.runner
    }

    /// The same run, for a thread that may outlive the borrow.
    pub fn share(&self) -> Arc<Self> {
        self.me.upgrade().expect("a run lives in the Arc that it was made in")
    }

    /// Drops a [share](Self::share). In a forked child it is left alone, since its descriptors are
    /// the parent's.
    pub fn release(self: Arc<Self>) {
        if self.is_inherited() {
            std::mem::forget(self);
        }
    }

    /// Whether the calling thread is one that the library made to call this worker's host.
    pub fn is_in_callback(&self) -> bool {
        self.worker.is_in_callback()
    }

    /// Whether it has been asked to stop, or has been reported. Until then this is one atomic load.
    ///
    /// A progressive run that learns of a shutdown's stop, in this way or any other, has been cut
    /// short, and ends as `failed`. See [`set_stop_seen`](Self::set_stop_seen).
    pub fn should_stop(&self) -> bool {
        self.tell_of_stop(self.stop.is_set())
    }

    /// Every answer to the host about a stop passes through here.
    pub(super) fn tell_of_stop(&self, is_stopped: bool) -> bool {
        if is_stopped {
            self.has_told_of_stop.store(true, Relaxed);
        }
        is_stopped
    }

    /// Says whether the job itself learned of a stop, whatever the library has told the host. It
    /// is for code that polls on a job's behalf, just before that reports the end.
    pub fn set_stop_seen(&self, is_seen: bool) {
        if !self.is_inherited() {
            lock(&self.progress).was_stop_seen = Some(is_seen);
        }
    }

    /// Where its lines are queued, if they go to Core.
    pub(crate) fn output(&self) -> Option<Arc<RunOutput>> {
        self.capture.output()
    }

    /// Who asked it to stop, if anyone did before it was reported.
    pub fn stopper(&self) -> Option<Stopper> {
        let stopper = if self.is_inherited() { None } else { lock(&self.progress).stopper };
        self.tell_of_stop(stopper.is_some());
        stopper
    }

    /// Sleeps until the timeout or a stop, and returns [`should_stop`](Self::should_stop).
    pub fn wait_stop(&self, timeout: impl Into<Option<Duration>>) -> bool {
        match sync::after(timeout.into()) {
            // No stop can reach a forked child, so a wait for ever would be just that.
            None if self.is_inherited() => self.should_stop(),
            deadline => self.tell_of_stop(self.stop.wait(deadline)),
        }
    }

    /// Resolves once [`should_stop`](Self::should_stop) is true. It works on any async runtime.
    pub async fn stopped(&self) {
        self.stop.wait_async().await;
        self.tell_of_stop(true);
    }

    /// Ready once [`should_stop`](Self::should_stop) is true. It lasts as long as the run.
    pub fn stop_pollable(&self) -> Result<Pollable> {
        self.refuse_if_inherited()?;
        let pollable = self
            .stop_descriptor
            .open()
            .map_err(|error| Error::system("open a descriptor", error))?;
        // Nobody can tell whether the host looks at the descriptor, so it counts as having done so.
        self.tell_of_stop(true);
        if self.stop.is_set() {
            self.stop_descriptor.raise();
        }
        Ok(pollable)
    }

    /// Asks it to stop, just as a stop from Core does. `Closed` once it has been reported.
    pub fn request_stop(&self) -> Result {
        self.refuse_if_inherited()?;
        self.stop_as(Stopper::Host)
    }

    pub(super) fn stop_as(&self, by: Stopper) -> Result {
        if lock(&self.progress).stage != Stage::Running {
            return Err(Kind::Closed.into());
        }
        self.owner.stop(self, by);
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
        self.refuse_if_inherited()?;
        self.capture.write(stream, bytes, ContinuedBy::AnyThread)
    }

    /// Like [`write`](Self::write), but no other thread's text joins this thread's unfinished line.
    pub fn write_from_thread(&self, stream: Stream, bytes: &[u8]) -> Result {
        self.refuse_if_inherited()?;
        self.capture.write(stream, bytes, ContinuedBy::SameThread)
    }

    /// Queues the text of an error, such as a traceback, as lines of their own. Unlike output it is
    /// never redrawn: a `\r` is a line break. It fails nothing, and is dropped once the run is reported.
    pub fn write_error(&self, text: &str) -> Result {
        self.refuse_if_inherited()?;
        self.capture.write_reason(text);
        Ok(())
    }

    /// A pipe to Core, such as for a child's stdout. What is in it when the run ends is sent, and
    /// what comes later is discarded. Each open pipe takes a thread.
    pub fn open_output(&self, stream: Stream) -> Result<io::PipeWriter> {
        self.refuse_if_inherited()?;
        self.capture.open_pipe(stream)
    }

    /// Whether this is a forked child's copy, whose locks may be held by threads that are gone.
    pub(super) fn is_inherited(&self) -> bool {
        self.generation != fork::generation()
    }

    pub(super) fn refuse_if_inherited(&self) -> Result {
        if self.is_inherited() { Err(Kind::Forked.into()) } else { Ok(()) }
    }

    /// Starts a thread that will call the host's code.
    pub(super) fn spawn_for_host(
        &self,
        name: &str,
        work: impl FnOnce(&Self) + Send + 'static,
    ) -> io::Result<()> {
        let run = self.share();
        self.context.threads.spawn(name, move || {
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
        written.map_err(|error| io::Error::new(io::ErrorKind::BrokenPipe, error))?;
        Ok(bytes.len())
    }

    /// The text is written in one piece, so that the lines of several threads do not mix.
    fn write_fmt(&mut self, text: fmt::Arguments) -> io::Result<()> {
        self.write_all(fmt::format(text).as_bytes())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
