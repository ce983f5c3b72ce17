//! Carries out Core's commands.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Session;
use crate::process::{Effect, Process};
use crate::run::Stopper;
use crate::wire::reply::{Entry, Reply};
use crate::worker::events::Event;
use crate::worker::job::Work;
use crate::worker::table::Table;

impl Session {
    /// Returns how many entries are malformed.
    pub(super) fn carry_out_all(&self, reply: &mut Reply) -> usize {
        let mut has_fallen = false;
        let malformed = reply.obey(|entry| {
            let (effect, is_settled) = self.carry_out(&entry);
            has_fallen |= effect == Effect::TokenFell;
            is_settled
        });
        if !self.has_warned_of_reset.swap(has_fallen, Relaxed) && has_fallen {
            self.explain_reset();
        }
        malformed
    }

    /// Also returns whether the entry is settled.
    fn carry_out(&self, entry: &Entry) -> (Effect, bool) {
        let mut ledger = self.shared.ledger();
        let table = &mut ledger.table;
        self.memory
            .iter()
            .filter(|it| it.is_unclaimed(&entry.name))
            .for_each(|it| self.recall(it, table));
        let is_listening =
            |&index: &usize| table.slots()[index].is_known && self.shared.takes_commands();
        let Some(index) = table.find(&entry.name).filter(is_listening) else {
            return (Effect::Nothing, false);
        };
        let resync = self.context.config.resync_tokens;
        let (name, command) = (&entry.name, entry.command());
        let before =
            self.memory.as_ref().map(|memory| (memory, table.slots()[index].process.clone()));
        let effect = table.update(index, |process| process.receive(command, resync));
        let is_settled = table.slots()[index].process.has_settled(command);
        if let Some((memory, before)) = before {
            let slot = &table.slots()[index];
            memory.note_reply(&slot.name, &before, &slot.process, slot.run.is_some());
            if effect == Effect::Offer && !slot.process.is_due() && !slot.is_leaving {
                memory.note_offer(&slot.name, command);
            }
        }
        match effect {
            Effect::Nothing | Effect::TokenFell => {}
            Effect::Offer if table.slots()[index].is_leaving => {
                table.update(index, Process::withdraw_offer);
            }
            Effect::Offer => {
                let afterwards = self.hand_over(table, index);
                drop(ledger);
                afterwards.into_iter().for_each(|step| step());
            }
            Effect::Stop => {
                self.shared.signal_run(table, index, Stopper::Operator);
                table.slots()[index].run.iter().for_each(|run| run.deliver_stop());
                self.log().info(format_args!("process \"{name}\" was asked to stop"));
            }
            Effect::Refuse => {
                let word = self.log().quote(&entry.desired_state, 40);
                self.log().warn(format_args!("ignoring a command for process \"{name}\": \"{word}\" is not a state that it can be asked for"));
            }
            Effect::Doubt => self.fail_doubtful(table, index, command),
            Effect::Overtaken if self.has_warned_of_twin.swap(true, Relaxed) => {}
            Effect::Overtaken => self.log().warn(format_args!(
                "a command for process \"{name}\" was acknowledged, but not by this worker: another worker probably has this name; give each its own worker-name"
            )),
        }
        (effect, is_settled)
    }

    /// Gives the start on offer to whoever runs it. Returns what must wait for the lock's release.
    pub(super) fn hand_over(
        &self,
        table: &mut Table,
        index: usize,
    ) -> Option<Box<dyn FnOnce() + '_>> {
        match table.slots()[index].work.clone() {
            Work::Thread(body) => {
                self.launch(table, index, body);
                None
            }
            Work::Task(maker) => {
                let run = self.reserve(table, index)?;
                Some(Box::new(|| maker.spawn(run)))
            }
            Work::Hosted => {
                table.put_on_offer(index);
                self.shared.hint(Event::Start(Arc::clone(&table.slots()[index].name)));
                Some(Box::new(|| self.shared.trigger.offers.ring()))
            }
        }
    }

    fn explain_reset(&self) {
        let consequence = if self.context.config.resync_tokens {
            "following them down, as resync-tokens asks"
        } else {
            "commands are ignored until its tokens catch up; restart this program, or turn on resync-tokens"
        };
        self.log().warn(format_args!(
            "Core's command tokens are below this worker's, so its database was probably reset or restored; {consequence}"
        ));
    }

    pub(super) fn warn_of_waiting_offers(&self, table: &mut Table) {
        let interval = self.context.config.heartbeat_interval;
        let overdue: Vec<_> =
            table.offers().take_while(|(made, _)| made.elapsed() >= interval).collect();
        for (_, index) in overdue {
            if table.first_complaint(index) {
                self.log().warn(format_args!(
                    "a start of process \"{}\" has waited a whole interval for this program to accept it; the console's buttons stay locked until it does",
                    table.slots()[index].name
                ));
            }
        }
    }
}
