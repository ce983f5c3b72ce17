//! One execution of a process: its stop signal, its stop hook, and its end.

mod capture;

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::os::fd::RawFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::{io, ptr};

use crate::callback::{Hook, Lease, WorkerId};
use crate::error::{Error, Kind, Result};
use crate::sync::{Deadline, Latch, lock};
use crate::sys::doorbell::Doorbell;
use crate::sys::thread::SignalMask;
use crate::sys::{self, fork};
use crate::wire::request::Stream;
pub use capture::Capture;

/// Returns the C body's status.
pub type Body = Arc<dyn Fn(&Run) -> i32 + Send + Sync>;

thread_local! {
    static IN_HOOK_OF: Cell<*const Run> = const { Cell::new(ptr::null()) };
}

/// The worker, as a run sees it.
pub trait Owner: Send + Sync {
    fn host_signal_mask(&self) -> SignalMask;
    /// Makes the process `stopping`, and calls `signal_stop`.
    fn stop(&self, run: &Run);
    /// Asks for `retry_hook` to be called later. Must not take the process table's lock.
    fn hook_got_no_thread(&self, run: &Run, first_error: Option<io::Error>);
    fn ended(&self, run: &Run, failure: Option<&str>, was_stopped: bool);
}

/// Who asked a run to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stopper {
    Operator,
    Host,
    Shutdown,
}

pub struct Origin {
    /// The process's place in the worker's table.
    pub index: usize,
    pub name: Arc<str>,
    pub id: i64,
    pub user_data: usize,
    /// The host holds this run, rather than a body borrowing it.
    pub is_hosted: bool,
}

#[derive(Default)]
struct Progress {
    /// Held until the run ends.
    lease: Option<Lease>,
    /// Installed, and not yet given to a thread.
    hook: Option<Hook>,
    hooks_running: usize,
    hook_got_no_thread: bool,
    stopper: Option<Stopper>,
    is_reported: bool,
    is_ending: bool,
    failure: Option<String>,
}

pub struct Run {
    stop: Latch,
    pub origin: Origin,
    c_name: CString,
    generation: u32,
    worker: WorkerId,
    me: Weak<Self>,
    owner: Arc<dyn Owner>,
    capture: Capture,
    stop_descriptor: Doorbell,
    progress: Mutex<Progress>,
    hooks_done: Condvar,
}

impl Run {
    pub fn new(origin: Origin, owner: Arc<dyn Owner>, capture: Capture, lease: Lease) -> Arc<Self> {
        Arc::new_cyclic(|me| Self {
            stop: Latch::default(),
            c_name: CString::new(&*origin.name).unwrap_or_default(),
            origin,
            generation: fork::generation(),
            worker: lease.id(),
            me: me.clone(),
            owner,
            capture,
            stop_descriptor: Doorbell::default(),
            progress: Mutex::new(Progress { lease: Some(lease), ..Progress::default() }),
            hooks_done: Condvar::new(),
        })
    }

    pub fn c_name(&self) -> &CStr {
        &self.c_name
    }

    pub fn is_inherited(&self) -> bool {
        self.generation != fork::generation()
    }

    fn check_own(&self) -> Result {
        if self.is_inherited() { Err(Kind::Forked.into()) } else { Ok(()) }
    }

    pub fn should_stop(&self) -> bool {
        self.stop.is_set()
    }

    pub fn wait_stop(&self, deadline: Deadline) -> bool {
        // No stop can reach a forked child, so a wait for ever would be just that.
        if deadline.is_none() && self.is_inherited() {
            self.should_stop()
        } else {
            self.stop.wait(deadline)
        }
    }

    pub fn stop_descriptor(&self) -> Result<RawFd> {
        self.check_own()?;
        let descriptor = self
            .stop_descriptor
            .open()
            .map_err(|error| Error::system("open a descriptor", error))?;
        if self.should_stop() {
            self.stop_descriptor.ring();
        }
        Ok(descriptor)
    }

    pub fn request_stop(&self) -> Result {
        self.check_own()?;
        if lock(&self.progress).is_reported {
            return Err(Kind::Closed.into());
        }
        self.owner.stop(self);
        Ok(())
    }

    pub fn signal_stop(&self, by: Stopper) {
        let mut progress = lock(&self.progress);
        if !progress.is_reported {
            progress.stopper = Some(by);
            self.raise_signal();
            self.launch_hook_or_defer(&mut progress);
        }
    }

    pub fn retry_hook(&self) {
        self.launch_hook_or_defer(&mut lock(&self.progress));
    }

    fn raise_signal(&self) {
        self.stop.set_and(|| self.stop_descriptor.ring());
    }

    /// Replaces or removes the hook, and waits for a call of the old one, unless this is it.
    pub fn set_hook(&self, hook: Option<Hook>) -> Result {
        self.check_own()?;
        let mut progress = lock(&self.progress);
        progress.hook = None;
        while progress.hooks_running > 0 && !ptr::eq(IN_HOOK_OF.get(), self) {
            progress = self.hooks_done.wait(progress).unwrap_or_else(PoisonError::into_inner);
        }
        if hook.is_some() && progress.is_reported {
            return Err(Kind::Closed.into());
        }
        progress.hook = hook;
        self.launch_hook(&mut progress).map_err(|error| {
            progress.hook = None;
            Error::system("start a thread", error)
        })
    }

    fn launch_hook_or_defer(&self, progress: &mut Progress) {
        if let Err(error) = self.launch_hook(progress) {
            let is_first = !std::mem::replace(&mut progress.hook_got_no_thread, true);
            self.owner.hook_got_no_thread(self, is_first.then_some(error));
        }
    }

    fn launch_hook(&self, progress: &mut Progress) -> io::Result<()> {
        if let Some(hook) = progress.hook.clone().filter(|_| progress.stopper.is_some()) {
            self.on_host_thread("synapsys-hook", move |run| {
                IN_HOOK_OF.set(run);
                hook();
                if !run.is_inherited() {
                    let mut progress = lock(&run.progress);
                    progress.hooks_running -= 1;
                    run.hooks_done.notify_all();
                    run.end_if_over(progress);
                }
            })?;
            progress.hook = None;
            progress.hooks_running += 1;
        }
        Ok(())
    }

    pub fn launch_body(&self, body: Body) -> io::Result<()> {
        self.on_host_thread("synapsys-run", move |run| {
            let status = body(run);
            // A body that forked returns in the child too.
            if !run.is_inherited() {
                let mut progress = lock(&run.progress);
                if status != 0 && progress.failure.is_none() {
                    progress.failure = Some(format!("the body returned {status}"));
                }
                progress.is_reported = true;
                run.raise_signal();
                run.end_if_over(progress);
            }
        })
    }

    fn on_host_thread(
        &self,
        name: &str,
        work: impl FnOnce(&Self) + Send + 'static,
    ) -> io::Result<()> {
        let run = self.me.upgrade().ok_or(io::ErrorKind::NotFound)?;
        sys::thread::spawn_with_mask(name, self.owner.host_signal_mask(), move || {
            run.worker.claim_thread();
            work(&run);
        })
    }

    /// For a hosted run this is its report. For a borrowed one it is a note for the body's return.
    pub fn report(&self, failure: Option<String>) -> Result {
        self.check_own()?;
        let mut progress = lock(&self.progress);
        if progress.is_ending || (self.origin.is_hosted && progress.is_reported) {
            return Err(Kind::State.into());
        }
        progress.failure = progress.failure.take().or(failure);
        if self.origin.is_hosted {
            progress.is_reported = true;
            self.capture.refuse_writes();
            self.raise_signal();
            self.end_if_over(progress);
        }
        Ok(())
    }

    fn end_if_over(&self, mut progress: MutexGuard<Progress>) {
        if !progress.is_reported || progress.hooks_running > 0 {
            return;
        }
        progress.is_ending = true;
        let missed_hook = progress.hook.take().filter(|_| progress.stopper.is_some());
        let failure = progress
            .failure
            .take()
            .or(missed_hook.map(|_| "its stop hook could get no thread".into()));
        let (lease, stopper) = (progress.lease.take(), progress.stopper);
        drop(progress);

        self.capture.close(stopper == Some(Stopper::Shutdown), failure.as_deref());
        // Before the worker hears of the end, so that a `free` after `shutdown` holds the last one.
        drop(lease);
        self.owner.ended(self, failure.as_deref(), stopper.is_some());
    }

    pub fn write(&self, stream: Stream, bytes: &[u8]) -> Result {
        self.check_own()?;
        self.capture.write(stream, bytes)
    }

    pub fn open_output(&self, stream: Stream) -> Result<io::PipeWriter> {
        self.check_own()?;
        self.capture.open_pipe(stream)
    }
}
