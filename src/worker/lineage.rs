//! Which process a worker belongs to, across `fork`.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use crate::error::{Kind, Result};
use crate::sys::fork::{self, Gate};

pub struct Lineage {
    generation: AtomicU32,
    is_started: AtomicBool,
}

impl Lineage {
    pub fn new() -> Self {
        Self { generation: fork::generation().into(), is_started: false.into() }
    }

    /// Must precede every use of the worker's locks, with the result held for as long as they are.
    ///
    /// A started worker stays with its parent. An unstarted one passes to the child, with `adopt`,
    /// and the gate ensures that it gets there with no lock held.
    pub fn enter(&self, adopt: impl FnOnce()) -> Result<Option<Gate>> {
        let gate = (!self.is_started()).then(Gate::hold);
        if self.is_inherited() {
            if gate.is_none() {
                return Err(Kind::Forked.because(
                    "this worker was started before a fork; make a new one in the child",
                ));
            }
            adopt();
            self.generation.store(fork::generation(), SeqCst);
        }
        Ok(gate)
    }

    pub fn is_inherited(&self) -> bool {
        self.generation.load(SeqCst) != fork::generation()
    }

    pub fn is_started(&self) -> bool {
        self.is_started.load(SeqCst)
    }

    pub fn set_started(&self, is_started: bool) {
        self.is_started.store(is_started, SeqCst);
    }
}
