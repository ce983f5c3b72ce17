//! Gives each wrapper in `wrappers.c` the function that the program would have called.

use std::ffi::{CStr, CString, c_char};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{ptr, slice};

use super::object::{self, base_of};
use crate::types::synapsys_stream;

pub type WantsCopyFn = extern "C" fn() -> bool;
pub type CopyFn = unsafe extern "C" fn(synapsys_stream, *const c_char, usize);

/// `struct wrapper` of `wrappers.c`, which explains it.
#[repr(C)]
struct Wrapper {
    name: *const c_char,
    address: usize,
    callee_name: *const c_char,
    callee: &'static AtomicUsize,
    is_glibc_only: bool,
}

unsafe extern "C" {
    fn libsynapsys_wrappers(wants: WantsCopyFn, copy: CopyFn, count: &mut usize) -> *const Wrapper;
}

/// Imports of `name` that lead to `real` should lead to `wrapper`.
pub struct Redirection {
    pub name: &'static CStr,
    pub real: usize,
    pub wrapper: usize,
    pub is_glibc_only: bool,
}

/// Threads that race here store the same values.
pub fn prepare(wants_copy: WantsCopyFn, copy: CopyFn) -> Vec<Redirection> {
    let mut count = 0;
    // SAFETY: it keeps the two functions, and returns a static array of `count` wrappers.
    let wrappers = unsafe {
        let first = libsynapsys_wrappers(wants_copy, copy, &mut count);
        slice::from_raw_parts(first, count)
    };
    let glibc = definition(c"gnu_get_libc_version").and_then(base_of);
    wrappers.iter().filter_map(|wrapper| connect(wrapper, glibc)).collect()
}

/// Returns `None` for a wrapper that would change what the program does.
fn connect(wrapper: &Wrapper, glibc: Option<usize>) -> Option<Redirection> {
    // SAFETY: both are string literals.
    let (name, callee_name) =
        unsafe { (CStr::from_ptr(wrapper.name), CStr::from_ptr(wrapper.callee_name)) };
    let (real, callee) = (definition(name)?, definition(callee_name)?);
    // A library that replaces `printf` but not `vprintf` would be bypassed. Its own imports are
    // redirected, so what it prints is still seen.
    let owner = base_of(real);
    if owner != base_of(callee) || (wrapper.is_glibc_only && owner != glibc) {
        return None;
    }
    wrapper.callee.store(callee, SeqCst);
    Some(Redirection { name, real, wrapper: wrapper.address, is_glibc_only: wrapper.is_glibc_only })
}

/// Finds the function that the loader binds a call of `name` to.
fn definition(name: &CStr) -> Option<usize> {
    let has_public_stub = object::with_program(|program| {
        program.imports().any(|import| import.has_public_stub && import.name == name)
    });
    if !has_public_stub {
        return look_up(None, name);
    }
    // The global search would find that stub, which is about to lead to the wrapper. So the
    // libraries are asked in its order. Each may answer with a function of one that it depends on.
    let mut paths = Vec::<CString>::new();
    object::for_each(|library| {
        paths.push(library.path().into());
        ControlFlow::<()>::Continue(())
    });
    paths.iter().skip(1).find_map(|path| {
        let address = look_up(Some(path), name)?;
        let is_its_own = |it: &object::Object| it.path() == &**path && it.contains(address);
        object::for_each(|it| match is_its_own(it) {
            true => ControlFlow::Break(address),
            false => ControlFlow::Continue(()),
        })
    })
}

/// Searches a loaded library and what it depends on, or for `None` the global scope.
fn look_up(library: Option<&CStr>, name: &CStr) -> Option<usize> {
    let path = library.map_or(ptr::null(), CStr::as_ptr);
    // SAFETY: the strings end in NUL, nothing new is loaded, and the handle is closed once.
    unsafe {
        let handle = libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let mut address = 0;
        if !handle.is_null() {
            address = libc::dlsym(handle, name.as_ptr()) as usize;
            libc::dlclose(handle);
        }
        // The host must not find our error.
        libc::dlerror();
        (address != 0).then_some(address)
    }
}
