//! One process's state machine: the command table of the protocol, with no clock, lock or I/O.
//!
//! | Desired | The process is | What happens | Acknowledged |
//! | --- | --- | --- | --- |
//! | `running` | idle or failed | a run begins, or is offered to the host | once it has begun |
//! | `running` | idle or failed, and gets no thread | `failed`; tried again at each beat | no |
//! | `running` | running | nothing | yes |
//! | `running` | stopping | nothing yet; Core sends it again | no |
//! | `stopping` | running | `stopping`; the stop is signalled, and the hook runs | yes |
//! | `stopping` | anything else | nothing | yes |
//! | `idle` | anything | nothing | yes |
//! | another word | anything | one warning | no |

#[cfg(test)]
mod interleavings;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

/// A lower token must come with `idle` this many times in a row before it is adopted. One stale
/// reply, from a cache or a replica, must not make an old command look new.
const REPLIES_THAT_SHOW_A_RESET: u8 = 3;

/// Whether a process ends by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProcessType {
    /// It runs until it is told to stop.
    Endless,
    /// It finishes by itself, and can be cancelled.
    Progressive,
}

/// What a process is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It has no run.
    #[default]
    Idle,
    /// It has a run.
    Running,
    /// Its run has been asked to stop.
    Stopping,
    /// Its last run failed, or could not begin.
    Failed,
}

/// The state that Core asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Desired {
    /// Core asks for nothing. This is never a stop.
    Idle,
    Running,
    Stopping,
    /// `failed`, or a word that this version does not know.
    Unsupported,
}

impl Desired {
    pub fn parse(word: &str) -> Self {
        [("idle", Self::Idle), ("running", Self::Running), ("stopping", Self::Stopping)]
            .into_iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(word.trim()))
            .map_or(Self::Unsupported, |(_, desired)| desired)
    }
}

/// What one entry of Core's reply says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Command {
    pub desired: Desired,
    pub token: i64,
    pub run_id: Option<i64>,
}

/// A run that may begin, and that nobody has taken yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offer {
    /// Core's command, which is acknowledged when it is accepted.
    Start(Command),
    /// A run from before a restart. Its command was acknowledged then.
    Resume,
}

/// What the caller must do about a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Nothing,
    /// Find someone to run the start that is newly on offer. It takes effect with `accept`.
    Start,
    /// Signal the run, whose process is now `stopping`.
    Stop,
    /// Warn of a state that cannot be asked for. This comes once for each token.
    WarnOfUnsupported,
    /// Warn that Core's token is below ours, which means that its database was reset.
    WarnOfReset,
    /// Warn that another worker has acknowledged a command that this one never saw.
    WarnOfNamesake,
}

/// What a beat says about a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub state: State,
    pub ack_token: i64,
    pub run_id: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Process {
    report: Report,
    offer: Option<Offer>,
    /// The token of the last unsupported command, so that each draws one warning.
    unsupported_token: Option<i64>,
    /// Core's token has equalled ours, so a higher one is no mere catching up after a restart.
    is_in_step: bool,
    /// How many entries in a row have been `idle` with a token below ours.
    lower_idle_entries: u8,
}

impl Process {
    pub fn report(&self) -> Report {
        self.report
    }

    pub fn offer(&self) -> Option<Offer> {
        self.offer
    }

    /// Applies one entry of a reply. With `resync`, a token that stays below ours is adopted, so
    /// that the next command of a Core that was reset counts as new.
    pub fn receive(&mut self, command: Command, resync: bool) -> Action {
        let earlier_offer = self.offer.take();
        let is_lower = command.token < self.report.ack_token;
        let counts = resync && is_lower && command.desired == Desired::Idle;
        self.lower_idle_entries = if counts { self.lower_idle_entries + 1 } else { 0 };
        if is_lower {
            self.is_in_step = false;
            if self.lower_idle_entries == REPLIES_THAT_SHOW_A_RESET {
                self.lower_idle_entries = 0;
                self.acknowledge(command);
            }
            return Action::WarnOfReset;
        }
        if command.token == self.report.ack_token {
            self.acknowledge(command);
            return Action::Nothing;
        }
        match (command.desired, self.report.state) {
            (Desired::Running, State::Idle | State::Failed) => {
                self.offer = Some(Offer::Start(command));
                if earlier_offer == self.offer { Action::Nothing } else { Action::Start }
            }
            // It stays unacknowledged, so Core sends it again until the old run is over.
            (Desired::Running, State::Stopping) => Action::Nothing,
            (Desired::Stopping, State::Running) => {
                self.acknowledge(command);
                self.report.state = State::Stopping;
                Action::Stop
            }
            (Desired::Idle, _) if self.is_in_step => {
                self.acknowledge(command);
                Action::WarnOfNamesake
            }
            (Desired::Running | Desired::Stopping | Desired::Idle, _) => {
                self.acknowledge(command);
                Action::Nothing
            }
            (Desired::Unsupported, _) if self.unsupported_token == Some(command.token) => {
                Action::Nothing
            }
            (Desired::Unsupported, _) => {
                self.unsupported_token = Some(command.token);
                Action::WarnOfUnsupported
            }
        }
    }

    /// Takes a command's token and run id as ours, without carrying it out.
    pub fn acknowledge(&mut self, command: Command) {
        self.is_in_step = true;
        self.report.ack_token = command.token;
        self.report.run_id = command.run_id;
    }

    /// Puts a resume on offer. Returns false if it was on offer already.
    pub fn offer_resume(&mut self) -> bool {
        self.offer.replace(Offer::Resume) != Some(Offer::Resume)
    }

    /// Takes what is on offer, if anything is.
    pub fn accept(&mut self) {
        let Some(offer) = self.offer.take() else { return };
        if let Offer::Start(command) = offer {
            self.acknowledge(command);
        }
        self.report.state = State::Running;
    }

    /// What is on offer could not begin. A start stays unacknowledged, so Core sends it again.
    pub fn fail_to_start(&mut self) {
        if self.offer.take().is_some() {
            self.report.state = State::Failed;
        }
    }

    pub fn withdraw_offer(&mut self) {
        self.offer = None;
    }

    /// Applies a stop that did not come from Core. Returns whether the run must be signalled.
    pub fn stop(&mut self) -> bool {
        let was_running = self.report.state == State::Running;
        if was_running {
            self.report.state = State::Stopping;
        }
        was_running
    }

    /// The run is over: its body and its stop hook have both returned, or its program has died.
    pub fn end(&mut self, has_failed: bool) {
        self.report.state = if has_failed { State::Failed } else { State::Idle };
    }
}
