//! Points the imports of the loaded objects at the wrappers, at a moment when that is safe.

mod object;
mod wrappers;

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use once_cell::race::OnceBox;
use synapsys::{ErrorKind, Result, embed};

use object::{Import, Object};
use wrappers::{CopyFn, Redirection, WantsCopyFn};

/// This cell never blocks, so a forked child cannot inherit it locked.
static REDIRECTIONS: OnceBox<Vec<Redirection>> = OnceBox::new();

/// The loader's count of loads, as it was when every object was last covered.
static LOADS_COVERED: AtomicU64 = AtomicU64::new(0);

/// Bounds the wait for a program that never stops loading libraries.
const TRIES: usize = 100;

/// Covers every object that is loaded now.
pub fn redirect(wants_copy: WantsCopyFn, copy: CopyFn) -> Result {
    // The program's imports, and its forks, are about to depend on code in this object.
    embed::stay_loaded();
    if !object::with_program(|program| program.has_interpreter()) {
        return Err(ErrorKind::Unsupported.into());
    }
    redirect_everywhere(REDIRECTIONS.get_or_init(|| wrappers::prepare(wants_copy, copy).into()))
}

/// Covers what has been loaded since. It does nothing unless `redirect` has been called.
pub fn redirect_in_new_objects() {
    let Some(redirections) = REDIRECTIONS.get() else { return };
    embed::keeping_errno(|| {
        // The thread must get its run regardless. A call of `redirect` reports a failure.
        let _ = embed::catch(|| {
            let is_covered = object::load_count() == LOADS_COVERED.load(SeqCst);
            if is_covered { Ok(()) } else { redirect_everywhere(redirections) }
        });
    });
}

/// An object is listed before the loader has relocated it, and must not be touched until then. If
/// the count of loads is the same after a wait for the loader as before, no object is in that state.
fn redirect_everywhere(redirections: &[Redirection]) -> Result {
    for _ in 0..TRIES {
        let loads = object::load_count();
        object::wait_for_loader();
        let mut is_complete = true;
        let interruption = object::for_each(|object| {
            if object.load_count() != loads {
                return ControlFlow::Break(());
            }
            is_complete &= redirect_in(object, redirections);
            ControlFlow::Continue(())
        });
        if interruption.is_none() {
            LOADS_COVERED.store(loads, SeqCst);
            return if is_complete { Ok(()) } else { Err(ErrorKind::System.into()) };
        }
    }
    Err(ErrorKind::System.into())
}

/// Returns whether the system allowed every change.
fn redirect_in(object: &Object, redirections: &[Redirection]) -> bool {
    let mut is_complete = true;
    for import in object.imports() {
        let Some(redirection) = redirections.iter().find(|it| it.name == import.name) else {
            continue;
        };
        let Some(target) = object.target_of(&import) else { continue };
        if target != redirection.wrapper && leads_to_real(object, &import, target, redirection) {
            // SAFETY: the object is relocated, and the wrapper has the real function's type.
            is_complete &= unsafe { object.retarget(&import, target, redirection.wrapper) };
        }
    }
    is_complete
}

/// An import that leads anywhere else is another's function of the same name, or another's hook.
fn leads_to_real(object: &Object, import: &Import, target: usize, to: &Redirection) -> bool {
    // Until its first call, a lazy import leads to a stub in its own object.
    let is_unbound = import.may_be_lazy && object.contains(target);
    target == to.real || (is_unbound && (!to.is_glibc_only || object.takes_from_glibc(import)))
}
