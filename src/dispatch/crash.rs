//! What Core is to be told of the processes when their program has crashed.

use super::transaction::Transaction;
use crate::heartbeat::CrashState;
use crate::process::{ProcessType, Report, State};
use crate::wire::request::{self, Identity, ProcessEntry};

impl Transaction<'_> {
    /// The runs themselves are left alone, since the crashed thread may hold the lock of one.
    pub fn state_at_crash(&mut self, identity: &Identity, reason: &str) -> CrashState {
        for id in self.table.ids() {
            self.withdraw_offer(id);
        }
        self.table.show_changes(|_| true);
        self.record_crash(reason);
        let entries = self.table.reports().map(|(slot, report)| {
            let state = if slot.run.is_some() { State::Failed } else { report.state };
            ProcessEntry::new(&slot.name, slot.kind, Report { state, ..report })
        });
        let report = request::beat(identity, entries);
        CrashState { report, outputs: self.table.runs().filter_map(|run| run.output()).collect() }
    }

    /// The next owner treats a run as after any crash. But it would take an endless one that was
    /// stopping for `idle`, and so undo the failure that Core is about to hear of.
    fn record_crash(&mut self, reason: &str) {
        let reason = self.serving.context.log.quote(reason, 500);
        let Some(recorder) = self.serving.recorder() else { return };
        for slot in self.table.slots() {
            if slot.kind == ProcessType::Endless && slot.process.report().state == State::Stopping {
                recorder.record_end(&slot.name, Some(&reason), false);
            }
        }
    }
}
