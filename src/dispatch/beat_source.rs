//! The dispatcher, as a beat sees it. These calls come on the heartbeat thread.

use std::time::Instant;

use super::dispatcher::Dispatcher;
use super::transaction::Transaction;
use crate::heartbeat::{BeatSource, CrashState};
use crate::wire::reply::Reply;
use crate::wire::request::{self, Identity, ProcessEntry};

impl BeatSource for Dispatcher {
    fn beat_begins(&self) {
        let state = &mut *self.state();
        if let Some(serving) = &mut state.serving {
            serving.start_beat.mark_reported(state.table.pending_starts(), Instant::now());
        }
    }

    fn revision(&self) -> u64 {
        self.state().table.revision()
    }

    fn take_report(&self, identity: &Identity) -> (u64, Vec<u8>) {
        let state = &mut *self.state();
        state.table.mark_reported();
        let reports = state.table.reports();
        let entries =
            reports.map(|(slot, report)| ProcessEntry::new(&slot.name, slot.kind, report));
        (state.table.revision(), request::beat(identity, entries))
    }

    fn apply_reply(&self, reply: &Reply) -> usize {
        // Hooks get their threads first, and in a transaction of their own, so that the starts in
        // this reply can tell whether they did.
        self.transact(|transaction| transaction.retry_deferred_hooks());
        self.transact(|transaction| transaction.apply_reply(reply)).unwrap_or_default()
    }

    fn beat_ended(&self, heard: Option<u64>) {
        self.transact(|transaction| {
            if let Some(revision) = heard {
                transaction.core_has_heard(revision);
            }
            transaction.warn_of_waiting_offers();
            transaction.retry_deferred_hooks();
        });
    }

    fn state_at_crash(&self, identity: &Identity, reason: &str) -> CrashState {
        self.transact(|transaction| transaction.state_at_crash(identity, reason))
            .unwrap_or_default()
    }
}

impl Transaction<'_> {
    fn core_has_heard(&mut self, revision: u64) {
        let table = &*self.table;
        if let Some(recorder) = self.serving.recorder() {
            recorder.record_what_core_has(|name| table.is_heard(name, revision));
        }
        let position = self.serving.record.as_ref().map(|record| record.position());
        self.serving.start_beat.core_has_answered();
        self.serving.heard = Some((revision, position.unwrap_or_default()));
        self.release_due_runs();
        self.delete_removed(revision);
    }
}
