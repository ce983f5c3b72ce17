//! The dispatcher, as a beat sees it. These calls come on the heartbeat thread.

use super::dispatcher::Dispatcher;
use crate::heartbeat::BeatSource;
use crate::wire::reply::Reply;
use crate::wire::request::{self, Identity, ProcessEntry};

impl BeatSource for Dispatcher {
    fn revision(&self) -> u64 {
        self.state().table.revision()
    }

    fn take_report(&self, identity: &Identity) -> (u64, Vec<u8>) {
        let table = &mut self.state().table;
        table.mark_reported();
        let known = table.slots().filter(|slot| slot.is_state_known);
        let entries =
            known.map(|slot| ProcessEntry::new(&slot.name, slot.kind, slot.process.report()));
        (table.revision(), request::beat(identity, entries))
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
                transaction.delete_removed(revision);
            }
            transaction.warn_of_waiting_offers();
            transaction.retry_deferred_hooks();
        });
    }
}
