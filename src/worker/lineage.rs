//! Which process a worker belongs to, across `fork`.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::SeqCst};

use crate::error::{Kind, Result};
use crate::sys::fork::{self, Gate};

/// What a forked child makes of the worker. It changes only while the gate is held.
#[derive(Clone, Copy)]
pub enum Claim {
    /// The child adopts it, so calls hold the gate, and no lock is inherited held.
    None,
    /// The child leaves it alone. The start may yet fail, so calls still hold the gate.
    Starting,
    /// The child leaves it alone, for good.
    Started,
}

pub struct Lineage {
    generation: AtomicU32,
    claim: AtomicU8,
}

impl Default for Lineage {
    fn default() -> Self {
        Self { generation: fork::generation().into(), claim: AtomicU8::new(Claim::None as u8) }
    }
}

impl Lineage {
    /// Must precede every use of the worker's locks, with the result held for as long as they are.
    pub fn enter(&self, adopt: impl FnOnce()) -> Result<Option<Gate>> {
        let gate = (self.claim.load(SeqCst) != Claim::Started as u8).then(Gate::hold);
        if self.is_inherited() {
            if self.is_claimed() {
                return Err(Kind::Forked.into());
            }
            adopt();
            self.generation.store(fork::generation(), SeqCst);
        }
        Ok(gate)
    }

    pub fn is_inherited(&self) -> bool {
        self.generation.load(SeqCst) != fork::generation()
    }

    pub fn is_claimed(&self) -> bool {
        self.claim.load(SeqCst) != Claim::None as u8
    }

    pub fn claim(&self, claim: Claim) {
        let _gate = Gate::hold();
        self.claim.store(claim as u8, SeqCst);
    }
}
