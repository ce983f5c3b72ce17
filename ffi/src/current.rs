//! A thread's current run.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;

use synapsys::Run;
use synapsys::embed::{BlockedSignals, sanitizer};

use crate::boundary::{catch_panic, run_ref};
use crate::stdio_capture::imports::redirect_in_new_objects;
use crate::types::*;

thread_local! {
    /// It is NULL, or owns a count of its `Arc`. It has no destructor, so that reading it on a
    /// thread which never had a run allocates nothing.
    static CURRENT: Cell<*const Run> = const { Cell::new(ptr::null()) };
    static CLEAR_AT_EXIT: ClearOnDrop = const { ClearOnDrop };
    static BLOCKED_WHEN_SET: Cell<BlockedSignals> = const { Cell::new(BlockedSignals::NONE) };
    static IS_CAPTURE_PAUSED: Cell<bool> = const { Cell::new(false) };
}

struct ClearOnDrop;

impl Drop for ClearOnDrop {
    fn drop(&mut self) {
        set(None);
    }
}

pub fn set(run: Option<&Run>) {
    if run.is_some() {
        // This registers the destructor. It fails only on a thread that is already ending.
        let _ = CLEAR_AT_EXIT.try_with(|_| {});
        redirect_in_new_objects();
        BLOCKED_WHEN_SET.set(BlockedSignals::of_this_thread());
    }
    let previous = CURRENT.replace(run.map_or(ptr::null(), |run| Arc::into_raw(run.share())));
    if !previous.is_null() {
        // SAFETY: the pointer came from `Arc::into_raw`, and has just left its only owner.
        let previous = unsafe { Arc::from_raw(previous) };
        let _ = catch_panic(|| previous.release());
    }
}

/// `call` must not change the current run.
pub fn with_current_run<T>(call: impl FnOnce(&Run) -> T) -> Option<T> {
    // SAFETY: this thread's count keeps the run alive, and only this thread can give it up.
    let run = unsafe { CURRENT.get().as_ref() }?;
    sanitizer::release();
    Some(sanitizer::in_library(|| call(run)))
}

/// Whether this thread has a current run, and has since entered a crash handler. Queuing what that
/// prints would allocate, and so could turn the crash into a hang.
pub fn is_in_crash_handler() -> bool {
    !CURRENT.get().is_null() && BLOCKED_WHEN_SET.get().has_entered_crash_handler()
}

pub fn is_capture_paused() -> bool {
    IS_CAPTURE_PAUSED.get()
}

/// Returns the calling thread's current run, or NULL. A body and a stop hook begin with their own.
/// It stays valid until this thread ends or sets another, or that body or hook returns.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_run_current() -> *mut synapsys_run {
    with_current_run(|run| ptr::from_ref(run).cast_mut().cast()).unwrap_or(ptr::null_mut())
}

/// Makes `run`, or with NULL nothing, the calling thread's current run, as for a task on a pool. The
/// run may then end and be freed first: writes to it give CLOSED, and `synapsys_run_should_stop` is
/// true. If it may be gone even before this call, retain it when you queue the task.
///
/// Returns OK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_set_current(run: *mut synapsys_run) -> synapsys_result {
    // SAFETY: the header's rules cover the handle.
    set(unsafe { run_ref(run) });
    SYNAPSYS_OK
}

/// Returns `run`, which now stays valid until `synapsys_run_release`, also after its body has returned
/// or its owner has freed it. That does not keep the run from ending. For NULL it returns NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_retain(run: *mut synapsys_run) -> *mut synapsys_run {
    // SAFETY: the header's rules cover the handle.
    let run = unsafe { run_ref(run) };
    run.map_or(ptr::null_mut(), |run| Arc::into_raw(run.share()).cast_mut().cast())
}

/// Undoes one `synapsys_run_retain`. It takes NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn synapsys_run_release(run: *mut synapsys_run) {
    if !run.is_null() {
        // SAFETY: the host gives up a count that `synapsys_run_retain` took with `Arc::into_raw`.
        let run = unsafe { Arc::from_raw(run.cast::<Run>()) };
        let _ = catch_panic(|| run.release());
    }
}

/// While a thread has paused it, `synapsys_capture_stdio` copies nothing that this thread prints. It is
/// for text that Core must not see, or has been sent already. Returns the previous value.
#[unsafe(no_mangle)]
pub extern "C" fn synapsys_capture_set_paused(paused: bool) -> bool {
    let was_paused = is_capture_paused();
    IS_CAPTURE_PAUSED.set(paused);
    was_paused
}
