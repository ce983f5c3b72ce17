//! Carries out Core's commands.

use super::table::SlotId;
use super::transaction::Transaction;
use crate::config::Level;
use crate::process::{Action, Command, Offer};
use crate::recovery::rules::RecordMatch;
use crate::run::Stopper;
use crate::wire::reply::{Reply, ReplyEntry};

impl Transaction<'_> {
    /// Returns how many entries are malformed.
    pub fn apply_reply(&mut self, reply: &Reply) -> usize {
        if let Some(ownership) = &mut self.serving.ownership {
            ownership.previous.core_has_replied();
        }
        let mut looks_reset = false;
        let malformed = reply.read_entries(|entry| {
            if self.apply_entry(&entry) == Action::WarnOfReset {
                looks_reset = true;
            }
        });
        if looks_reset && !self.serving.has_warned_of_reset {
            self.warn_of_reset();
        }
        self.serving.has_warned_of_reset = looks_reset;
        malformed
    }

    fn apply_entry(&mut self, entry: &ReplyEntry) -> Action {
        let Some(id) = self.table.find(&entry.name) else { return Action::Nothing };
        if !self.takes_commands
            || self.serving.is_standing_by()
            || !self.table.slot(id).is_state_known
        {
            return Action::Nothing;
        }
        let command = entry.command();
        let before = self.table.slot(id).process;
        let action = match self.reconcile_restored(id, command) {
            RecordMatch::Resume => Action::Nothing,
            _ => self.receive(id, command),
        };
        if self.table.slot(id).process.report().ack_token != before.report().ack_token {
            self.record_acknowledgement(id, command);
        }
        let name = &entry.name;
        match action {
            Action::Nothing | Action::WarnOfReset => {}
            Action::Start => self.offer_run(id, Offer::Start(command)),
            Action::Stop => {
                self.signal_stop(id, Stopper::Operator);
                self.effects.log(Level::Info, format!("process \"{name}\" was asked to stop"));
            }
            Action::WarnOfUnsupported => {
                let word = self.serving.context.log.quote(&entry.desired_state, 40);
                self.effects.log(Level::Warning, format!(
                    "ignoring a command for process \"{name}\": \"{word}\" is not a state that it can be asked for"
                ));
            }
            Action::WarnOfNamesake if self.serving.has_warned_of_namesake => {}
            Action::WarnOfNamesake => {
                self.serving.has_warned_of_namesake = true;
                self.effects.log(Level::Warning, format!(
                    "a command for process \"{name}\" was acknowledged, but not by this worker: another worker probably has this name; give each its own worker-name"
                ));
            }
        }
        action
    }

    fn receive(&mut self, id: SlotId, command: Command) -> Action {
        let resync = self.serving.context.config.resync_tokens;
        let had_offer = self.table.slot(id).process.offer().is_some();
        let action = self.table.update(id, |process| process.receive(command, resync));
        let is_same_offer =
            self.table.slot(id).process.offer().is_some() && action != Action::Start;
        if had_offer && !is_same_offer {
            self.undo_recorded_start(id);
        }
        action
    }

    /// The record keeps the latest command, since that is how Core will be known after a restart.
    fn record_acknowledgement(&mut self, id: SlotId, command: Command) {
        let name = &self.table.slot(id).name;
        if let Some(recorder) = self.serving.recorder() {
            recorder.record_command(name, command.into());
            recorder.expect_to_be_heard(name);
        }
    }

    fn warn_of_reset(&mut self) {
        let consequence = if self.serving.context.config.resync_tokens {
            "if that lasts for three replies they are followed down, as resync-tokens asks; give again any command from before then"
        } else {
            "commands are ignored until its tokens catch up; restart this program, or turn on resync-tokens"
        };
        self.effects.log(Level::Warning, format!(
            "Core's command tokens are below this worker's, so its database was probably reset or restored; {consequence}"
        ));
    }
}
