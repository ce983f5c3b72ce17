//! Calls the C function that is a process's body, and destroys its `user_data` afterwards.

use std::ffi::{c_int, c_void};
use std::ptr;

use synapsys::embed::sanitizer;
use synapsys::{Job, ProcessType, Run};

use crate::current;
use crate::types::synapsys_run;

/// Calls the host's `destroy` function, if there is one, when it is dropped.
pub struct DestroyOnDrop(pub Option<Box<dyn FnOnce() + Send>>);

impl Drop for DestroyOnDrop {
    fn drop(&mut self) {
        if let Some(destroy) = self.0.take() {
            destroy();
        }
    }
}

/// Makes a library-run job. Each run passes its tag to `body` as the `user_data`.
///
/// # Safety
/// `body` may be called with that tag on any thread, for as long as the job's closure lives.
pub unsafe fn job_with_body(
    name: &str,
    process_type: ProcessType,
    body: unsafe extern "C" fn(*mut synapsys_run, *mut c_void) -> c_int,
    destroy: DestroyOnDrop,
) -> Job {
    Job::new(name, process_type, move |run: &Run| {
        // Naming it moves it into the closure, which the worker drops after its last call.
        let _owned_by_closure = &destroy;
        let handle = ptr::from_ref(run).cast_mut().cast();
        current::set(Some(run));
        // SAFETY: the caller vouches for the function, and `run` outlives the call.
        let status = sanitizer::in_host(|| unsafe { body(handle, run.tag() as *mut c_void) });
        current::set(None);
        if status == 0 { Ok(()) } else { Err(format!("the body returned {status}").into()) }
    })
}
