//! One process's state machine: the command table of the protocol, with no clock, lock or I/O.

#[cfg(test)]
mod interleavings;
pub mod past;
#[cfg(test)]
mod restarts;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use past::{Fate, Mark, Past, Recognition};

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
    /// Explain that this start, now acknowledged, has failed: it may have begun before a power cut.
    Doubt,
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
    past: Option<Box<Past>>,
}

impl Process {
    pub fn report(&self) -> Report {
        self.report
    }

    pub fn offer(&self) -> Option<Command> {
        self.offer
    }

    /// Takes on what an earlier owner recorded. The token stays 0 until Core has replied.
    pub fn recall(&mut self, run: Option<(Mark, Fate)>, doubtful: Option<Mark>) {
        let fate = run.map(|(_, fate)| fate);
        self.report.state = match fate {
            Some(Fate::Settled(state)) => state,
            Some(Fate::Broken(_)) => State::Failed,
            Some(Fate::Due) | None => State::Idle,
        };
        let (mark, is_due) = (run.map(|(mark, _)| mark), fate == Some(Fate::Due));
        self.past = Some(Past { mark, is_due, doubtful }.into());
    }

    /// Whether a run is still to be resumed. Any offer is then for that.
    pub fn is_due(&self) -> bool {
        self.past.as_ref().is_some_and(|past| past.is_due)
    }

    /// Puts a resume on offer. Returns whether that is news.
    pub fn resume_unasked(&mut self) -> bool {
        let due = self.past.as_ref().filter(|past| past.is_due).and_then(|past| past.mark);
        due.is_some_and(|Mark { token, run_id }| {
            self.offer.replace(Command { desired: Desired::Running, token, run_id }).is_none()
        })
    }

    /// With `resync`, a token below ours is adopted, so that Core's next command counts as new.
    pub fn receive(&mut self, command: Command, resync: bool) -> Effect {
        let recognition = self.past.as_ref().map(|past| past.recognise(command));
        if recognition == Some(Recognition::Resume) {
            self.acknowledge(command);
            return if self.resume_unasked() { Effect::Offer } else { Effect::Nothing };
        }
        let earlier_offer = self.offer.take().filter(|_| !self.is_due());
        self.past = None;
        match (recognition, self.report.state) {
            (Some(Recognition::Known), _) => self.acknowledge(command),
            (Some(Recognition::Doubtful), State::Idle | State::Failed) => {
                self.acknowledge(command);
                self.report.state = State::Failed;
                return Effect::Doubt;
            }
            _ => {}
        }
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

    /// After `receive`: whether receiving it again would do nothing, whatever else happens here.
    pub fn has_settled(&self, command: Command) -> bool {
        command.token == self.report.ack_token && self.past.is_none()
    }

    /// Takes the start on offer, if there is one.
    pub fn accept(&mut self) {
        if let Some(start) = self.offer.take() {
            match &mut self.past {
                Some(past) => past.is_due = false,
                None => self.acknowledge(start),
            }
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
