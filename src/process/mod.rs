//! One process's state machine: the command table of the protocol, with no clock, lock or I/O.

#[cfg(test)]
mod interleavings;
#[cfg(test)]
mod tests;

use serde::Serialize;

/// Whether a process ends by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Desired {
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

/// What the caller must do about a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Nothing,
    /// A start is newly on offer. It takes effect with `accept`.
    Offer,
    /// Signal the run, whose process is now `stopping`.
    Stop,
    /// Warn of an unsupported command. Comes once for each token.
    Refuse,
    /// Core's token is below ours, which means that its database was reset.
    TokenFell,
    /// Someone else has acknowledged a command that we never saw.
    Overtaken,
}

/// What a beat says about a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub state: State,
    pub ack_token: i64,
    pub run_id: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    report: Report,
    offer: Option<Command>,
    refused_token: Option<i64>,
    /// Core's token has equalled ours, so a higher one is no mere catching up after a restart.
    is_in_step: bool,
}

impl Process {
    pub fn report(&self) -> Report {
        self.report
    }

    pub fn offer(&self) -> Option<Command> {
        self.offer
    }

    /// With `resync`, a token below ours is adopted, so that Core's next command counts as new.
    pub fn receive(&mut self, command: Command, resync: bool) -> Effect {
        let earlier_offer = self.offer.take();
        if command.token < self.report.ack_token {
            self.is_in_step = false;
            if resync {
                self.acknowledge(command);
            }
            return Effect::TokenFell;
        }
        if command.token == self.report.ack_token {
            self.acknowledge(command);
            return Effect::Nothing;
        }
        match (command.desired, self.report.state) {
            (Desired::Running, State::Idle | State::Failed) => {
                self.offer = Some(command);
                if earlier_offer == self.offer { Effect::Nothing } else { Effect::Offer }
            }
            // Unacknowledged, so Core sends it again until the old run is over.
            (Desired::Running, State::Stopping) => Effect::Nothing,
            (Desired::Stopping, State::Running) => {
                self.acknowledge(command);
                self.report.state = State::Stopping;
                Effect::Stop
            }
            (Desired::Idle, _) if self.is_in_step => {
                self.acknowledge(command);
                Effect::Overtaken
            }
            (Desired::Running | Desired::Stopping | Desired::Idle, _) => {
                self.acknowledge(command);
                Effect::Nothing
            }
            (Desired::Unsupported, _) => match self.refused_token.replace(command.token) {
                Some(refused) if refused == command.token => Effect::Nothing,
                _ => Effect::Refuse,
            },
        }
    }

    /// Takes the start on offer, if there is one.
    pub fn accept(&mut self) {
        if let Some(start) = self.offer.take() {
            self.acknowledge(start);
            self.report.state = State::Running;
        }
    }

    /// The start on offer could not begin. It stays unacknowledged, so Core offers it again.
    pub fn fail_to_start(&mut self) {
        if self.offer.take().is_some() {
            self.report.state = State::Failed;
        }
    }

    pub fn withdraw_offer(&mut self) {
        self.offer = None;
    }

    /// A stop that did not come from Core. Returns whether the run must be signalled.
    pub fn stop(&mut self) -> bool {
        let was_running = self.report.state == State::Running;
        if was_running {
            self.report.state = State::Stopping;
        }
        was_running
    }

    /// The run's body and its stop hook have both returned.
    pub fn end(&mut self, failed: bool) {
        self.report.state = if failed { State::Failed } else { State::Idle };
    }

    fn acknowledge(&mut self, command: Command) {
        self.is_in_step = true;
        self.report.ack_token = command.token;
        self.report.run_id = command.run_id;
    }
}
