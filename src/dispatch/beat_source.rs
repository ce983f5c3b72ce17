//! The dispatcher, as a beat sees it. These calls come on the heartbeat thread.

use std::time::Instant;

use super::dispatcher::Dispatcher;
use super::transaction::Transaction;
use crate::heartbeat::BeatSource;
use crate::wire::reply::Reply;
use crate::wire::request::{self, Identity, ProcessEntry};

impl BeatSource for Dispatcher {
    fn revision(&self) -> u64 {
        self.state().table.revision()
    }

    fn take_report(&self, identity: &Identity) -> (u64, Vec<u8>) {
        let state = &mut *self.state();
        state.table.mark_reported();
        if let Some(serving) = &mut state.serving {
            serving.start_beat.mark_reported(state.table.open_offers(), Instant::now());
        }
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
}

impl Transaction<'_> {
    fn core_has_heard(&mut self, revision: u64) {
        let heard = self.serving.start_beat.take_heard(revision);
        self.release(heard);
        if let Some(recorder) = self.serving.recorder() {
            let table = &*self.table;
            let was_in_beat =
                |name: &str| table.find(name).is_some_and(|id| table.slot(id).is_state_known);
            recorder.record_what_core_has(revision, was_in_beat);
        }
        self.delete_removed(revision);
    }
}
