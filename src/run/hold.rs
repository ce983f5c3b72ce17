//! The wait of a confirmed run for Core to hear of its start. `dispatch/start_beat.rs` says why.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::handle::Run;
use crate::sync::{self, Deadline};

impl Run {
    /// After [`confirm`](Self::confirm), waits until the work may begin, and returns whether it
    /// may. That is once Core has heard of the start, so that a job which kills its program is not
    /// started again. It takes a round trip, and 1 s at most. A stop or a shutdown ends the wait,
    /// and the run must still be carried out or failed.
    ///
    /// After a timeout, [`Event::Begin`](crate::Event::Begin) says when to call it again. If
    /// `state-dir` names a folder, there is no wait.
    pub fn wait_to_begin(&self, timeout: impl Into<Option<Duration>>) -> bool {
        if self.wait_for_release(sync::after(timeout.into())) {
            return true;
        }
        // The wish comes before the last look, so a release either sees it or is seen.
        self.wants_begin_event.store(true, SeqCst);
        self.released.is_set()
    }

    /// The same wait, with no event to follow.
    pub(crate) fn wait_for_release(&self, deadline: Deadline) -> bool {
        !self.is_held.load(SeqCst) || self.is_inherited() || self.released.wait(deadline)
    }

    pub(crate) fn hold(&self) {
        self.is_held.store(true, SeqCst);
    }

    /// Lets the work begin, and returns whether it was held until now. `wake_released` must follow.
    pub(crate) fn try_to_release(&self) -> bool {
        self.is_held.load(SeqCst) && self.released.set_without_waking()
    }

    pub(crate) fn wants_begin_event(&self) -> bool {
        self.wants_begin_event.load(SeqCst)
    }

    pub(crate) fn wake_released(&self) {
        self.released.wake();
    }
}
