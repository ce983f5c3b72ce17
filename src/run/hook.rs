//! Stop hooks: one that the library calls on a thread, and one that the host runs itself.

use std::cell::Cell;
use std::sync::{Arc, Mutex, PoisonError};
use std::{io, ptr};

use super::Run;
use super::progress::{Progress, Stage};
use crate::error::{Error, Kind, Result, panics};
use crate::sync::lease::Hook;
use crate::sync::lock;
use crate::wire::request::Stream;

thread_local! {
    static IN_HOOK_OF: Cell<*const Run> = const { Cell::new(ptr::null()) };
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum HostsHook {
    #[default]
    Unused,
    Open,
    Done,
}

#[derive(Default)]
pub struct Hooks {
    /// Shared with the thread that may fail to start, so that the hook survives that.
    unlaunched: Option<Arc<Mutex<Option<Hook>>>>,
    threads: usize,
    has_lacked_a_thread: bool,
    hosts: HostsHook,
}

impl Hooks {
    pub fn are_running(&self) -> bool {
        self.threads > 0 || self.is_hosts_open()
    }

    pub fn is_hosts_open(&self) -> bool {
        self.hosts == HostsHook::Open
    }

    /// It is the host's, so it must be dropped outside the lock.
    pub fn take_unlaunched(&mut self) -> Option<Hook> {
        lock(&*self.unlaunched.take()?).take()
    }
}

impl Run {
    /// Sets a hook that unblocks the body. It runs once, on a thread of its own, when a stop is
    /// requested, or at once if one has been. The run is `stopping` until it has returned.
    ///
    /// It replaces an earlier hook, as [`remove_stop_hook`](Self::remove_stop_hook) would.
    pub fn on_stop(&self, hook: impl FnOnce() + Send + 'static) -> Result {
        self.replace_hook(Some(Box::new(hook)))
    }

    /// Waits for a call that is due or in progress, unless this is made from it. The body can
    /// then release what the hook touches.
    pub fn remove_stop_hook(&self) -> Result {
        self.replace_hook(None)
    }

    /// For a host that runs a stop hook itself. Returns true at most once, if a stop has been
    /// requested and the run is not yet reported. It then stays `stopping`, and takes output,
    /// until [`end_stop_hook`](Self::end_stop_hook).
    pub fn begin_stop_hook(&self) -> bool {
        self.check_own().is_ok() && {
            let mut progress = lock(&self.progress);
            let is_due = progress.stopper.is_some()
                && progress.stage == Stage::Running
                && progress.hooks.hosts == HostsHook::Unused;
            if is_due {
                progress.hooks.hosts = HostsHook::Open;
            }
            is_due
        }
    }

    /// The counterpart of [`begin_stop_hook`](Self::begin_stop_hook). `State` without one.
    pub fn end_stop_hook(&self) -> Result {
        self.check_own()?;
        let mut progress = lock(&self.progress);
        if !progress.hooks.is_hosts_open() {
            return Err(Kind::State.into());
        }
        progress.hooks.hosts = HostsHook::Done;
        self.end_if_over(progress);
        Ok(())
    }

    fn replace_hook(&self, hook: Option<Hook>) -> Result {
        self.check_own()?;
        // Declared before the lock, so that the host's closures are dropped after it.
        let (mut hook, mut _replaced) = (hook, Vec::new());
        let mut progress = lock(&self.progress);
        self.launch_or_defer(&mut progress);
        _replaced.extend(progress.hooks.take_unlaunched());
        while progress.hooks.threads > 0 && !ptr::eq(IN_HOOK_OF.get(), self) {
            progress = self.hooks_done.wait(progress).unwrap_or_else(PoisonError::into_inner);
        }
        if hook.is_some() && matches!(progress.stage, Stage::Reported | Stage::Ended) {
            return Err(Kind::Closed.into());
        }
        _replaced.extend(progress.hooks.take_unlaunched());
        progress.hooks.unlaunched = hook.take().map(|hook| Arc::new(Some(hook).into()));
        self.launch(&mut progress).map_err(|error| {
            _replaced.extend(progress.hooks.take_unlaunched());
            Error::system("start a thread", error)
        })
    }

    /// Whoever comes by first does this, so it may be called any number of times.
    pub(crate) fn launch_due_hook(&self) {
        self.launch_or_defer(&mut lock(&self.progress));
    }

    pub(super) fn launch_or_defer(&self, progress: &mut Progress) {
        if let Err(error) = self.launch(progress) {
            let is_first = !std::mem::replace(&mut progress.hooks.has_lacked_a_thread, true);
            self.owner.hook_got_no_thread(self, is_first.then_some(error));
        }
    }

    fn launch(&self, progress: &mut Progress) -> io::Result<()> {
        if let Some(hook) = progress.hooks.unlaunched.clone().filter(|_| progress.stopper.is_some())
        {
            self.on_host_thread("synapsys-hook", move |run| {
                let hook = lock(&hook).take();
                hook.into_iter().for_each(|hook| run.call(hook));
            })?;
            progress.hooks.unlaunched = None;
            progress.hooks.threads += 1;
        }
        Ok(())
    }

    fn call(&self, hook: Hook) {
        IN_HOOK_OF.set(self);
        if let Err(panic) = panics::catch_hosts(hook) {
            let _ = self.write(Stream::Stderr, format!("the stop hook {panic}\n").as_bytes());
        }
        if !self.is_inherited() {
            let mut progress = lock(&self.progress);
            progress.hooks.threads -= 1;
            self.hooks_done.notify_all();
            self.end_if_over(progress);
        }
    }
}
