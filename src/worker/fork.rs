//! Which program a worker belongs to, across `fork`.
//!
//! A child has copies of the worker's locks, and none of its threads. A worker that is not started
//! has no threads, so a child can adopt it, provided that no lock was held at the fork. The fork
//! gate sees to that. A started worker is the parent's for good, and a child must leave it alone.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::SeqCst};

use crate::error::{Kind, Result};
use crate::sys::fork::{self, Gate};

/// What a forked child makes of the worker. It changes only while the gate is held.
#[derive(Clone, Copy)]
pub enum ForkPolicy {
    /// The worker is not started, and the child adopts it.
    Adopt,
    /// The child leaves it alone. The start may yet fail, so calls still hold the gate.
    RefuseForNow,
    /// The child leaves it alone, and calls no longer need the gate.
    Refuse,
}

pub struct ForkOwner {
    /// The fork generation of the program that owns the worker.
    generation: AtomicU32,
    policy: AtomicU8,
}

impl Default for ForkOwner {
    fn default() -> Self {
        let policy = AtomicU8::new(ForkPolicy::Adopt as u8);
        Self { generation: fork::generation().into(), policy }
    }
}

impl ForkOwner {
    /// Must precede every use of the worker's locks, with the result held for as long as they are.
    /// `adopt` runs in a child's first call.
    pub fn enter(&self, adopt: impl FnOnce()) -> Result<Option<Gate>> {
        let gate = (self.policy.load(SeqCst) != ForkPolicy::Refuse as u8).then(Gate::hold);
        if self.is_inherited() {
            if !self.may_be_adopted() {
                return Err(Kind::Forked.into());
            }
            adopt();
            self.generation.store(fork::generation(), SeqCst);
        }
        Ok(gate)
    }

    /// Whether this is a forked child that has not adopted the worker.
    pub fn is_inherited(&self) -> bool {
        self.generation.load(SeqCst) != fork::generation()
    }

    pub fn may_be_adopted(&self) -> bool {
        self.policy.load(SeqCst) == ForkPolicy::Adopt as u8
    }

    pub fn set_policy(&self, policy: ForkPolicy) {
        let _gate = Gate::hold();
        self.policy.store(policy as u8, SeqCst);
    }
}
