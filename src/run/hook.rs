//! Stop hooks: one that the library calls on a thread, and one that the host runs itself.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
use std::time::Duration;
use std::{io, ptr};

use super::handle::Run;
use super::progress::{HostedHook, Progress, Stage};
use crate::error::{Error, Kind, Result, panics};
use crate::sync::lease::Hook;
use crate::sync::lock;
use crate::sys::sanitizer;

thread_local! {
    /// The run whose hook this thread is calling. That hook must not be made to wait for itself.
    static IN_HOOK_OF: Cell<*const Run> = const { Cell::new(ptr::null()) };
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
        if self.is_inherited() {
            return false;
        }
        let mut progress = lock(&self.progress);
        let is_due = progress.stopper.is_some()
            && progress.stage == Stage::Running
            && progress.hooks.hosted == HostedHook::Unused;
        if is_due {
            progress.hooks.hosted = HostedHook::Running;
        }
        self.tell_of_stop(is_due)
    }

    /// The counterpart of [`begin_stop_hook`](Self::begin_stop_hook). `State` without one.
    pub fn end_stop_hook(&self) -> Result {
        self.refuse_if_inherited()?;
        let mut progress = lock(&self.progress);
        if progress.hooks.hosted != HostedHook::Running {
            return Err(Kind::State.into());
        }
        progress.hooks.hosted = HostedHook::Done;
        self.end_if_over(progress);
        Ok(())
    }

    fn replace_hook(&self, mut hook: Option<Hook>) -> Result {
        self.refuse_if_inherited()?;
        // This is declared before the lock, so that the host's closures are dropped after it.
        let mut replaced = Vec::new();
        let mut progress = lock(&self.progress);
        // A call that is due is made, and not lost by the replacement.
        self.launch_hook_or_defer(&mut progress);
        replaced.extend(progress.hooks.take_unlaunched());
        while progress.hooks.threads > 0 && !ptr::eq(IN_HOOK_OF.get(), self) {
            let limit = sanitizer::longest_sleep().unwrap_or(Duration::MAX);
            let woken = self.hook_returned.wait_timeout(progress, limit);
            (progress, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }
        if hook.is_some() && matches!(progress.stage, Stage::BodyDone | Stage::Ended) {
            return Err(Kind::Closed.into());
        }
        // Another thread may have set a hook while this one waited.
        replaced.extend(progress.hooks.take_unlaunched());
        progress.hooks.unlaunched = hook.take().map(|hook| Arc::new(Some(hook).into()));
        if let Err(error) = self.launch_hook_if_due(&mut progress) {
            replaced.extend(progress.hooks.take_unlaunched());
            return Err(Error::system("start a thread", error));
        }
        Ok(())
    }

    /// Whoever comes by first launches the hook, so this may be called any number of times.
    pub(super) fn launch_due_hook(&self) {
        self.launch_hook_or_defer(&mut lock(&self.progress));
    }

    pub(super) fn launch_hook_or_defer(&self, progress: &mut Progress) {
        let Err(error) = self.launch_hook_if_due(progress) else { return };
        self.context.has_deferred_hooks.store(true, Relaxed);
        if !progress.hooks.has_lacked_a_thread {
            progress.hooks.has_lacked_a_thread = true;
            self.context.log.error(format_args!(
                "cannot start a thread for the stop hook of process \"{}\": {error}; trying again at each beat",
                self.name()
            ));
        }
    }

    fn launch_hook_if_due(&self, progress: &mut Progress) -> io::Result<()> {
        let (Some(shared), Some(_)) = (progress.hooks.unlaunched.clone(), progress.stopper) else {
            return Ok(());
        };
        self.spawn_for_host("synapsys-hook", move |run| {
            let hook = lock(&shared).take();
            if let Some(hook) = hook {
                run.call_hook(hook);
            }
        })?;
        self.tell_of_stop(true);
        progress.hooks.unlaunched = None;
        progress.hooks.threads += 1;
        Ok(())
    }

    fn call_hook(&self, hook: Hook) {
        IN_HOOK_OF.set(self);
        let result = panics::catch_hosts(hook);
        // A hook that forked returns in the child too.
        if !self.is_inherited() {
            if let Err(panic) = result {
                self.capture.write_reason(&format!("the stop hook {panic}"));
            }
            let mut progress = lock(&self.progress);
            progress.hooks.threads -= 1;
            self.hook_returned.notify_all();
            self.end_if_over(progress);
        }
    }
}
