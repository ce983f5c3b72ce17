//! Starts and ends that beats do not show yet, because they are not on the disk.
//!
//! Core must never hear what a restart would deny. If it heard of a start that is not on record, a
//! crash would turn that run into a success; if of an end, into a failure. No caller should wait
//! for the disk either. So the table changes at once, and beats go on showing the report from
//! before until the writer has caught up.

use std::time::{Duration, Instant};

use crate::process::Report;
use crate::state_dir::{LONGEST_DISK_WAIT, Position, SharedRecord};

/// After this long, it matters more that Core hears of a start before its body begins.
const LONGEST_WAIT_FOR_A_START: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Start,
    End,
}

#[derive(Clone, Copy)]
pub struct Unrecorded {
    pub change: Change,
    /// What beats show meanwhile.
    pub shown: Report,
    /// When it is shown, recorded or not.
    pub deadline: Instant,
    position: Position,
}

impl Unrecorded {
    /// Call it after the change has been given to the record. There is none if nothing is pending.
    pub fn new(change: Change, shown: Report, record: &SharedRecord) -> Option<Self> {
        let wait = match change {
            Change::Start => LONGEST_WAIT_FOR_A_START,
            Change::End => LONGEST_DISK_WAIT,
        };
        let (position, deadline) = (record.position(), Instant::now() + wait);
        (!record.need_not_wait_for(position)).then_some(Self { change, shown, deadline, position })
    }

    /// Returns whether beats may show it now. An end that is overdue marks the disk as failing.
    pub fn check(&self, record: &SharedRecord, now: Instant) -> bool {
        let is_overdue = self.deadline <= now;
        if is_overdue && self.change == Change::End {
            record.give_up_on(self.position);
        }
        is_overdue || record.need_not_wait_for(self.position)
    }
}
