//! A client and its Core, and the steps that scenarios are written in.
//!
//! A step that fails returns what Core sent, what was expected and what came.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::client::Client;
use super::observed::{Beat, Process};
use super::scripted_core::{Behaviour, Order, ScriptedCore};

/// No checklist row says how soon a client starts, so this is as long as the whole minute allows.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(25);
/// A step waits this long. That covers `slow`'s stop, a timeout, and a busy machine.
const PATIENCE: Duration = Duration::from_secs(8);
/// Something holds once it has for this long and this many beats. Both count, because a client may
/// send extra beats or late ones.
const HOLD_TIME: Duration = Duration::from_millis(2500);
const HOLD_BEATS: usize = 3;
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Like the real Core's, a run's id is too large for a double. It is odd, so none can be rounded to it.
const FIRST_RUN_ID: i64 = 1_800_000_000_987_654_321;

/// The error is a row's reason for failing.
pub type Outcome<T = ()> = Result<T, String>;

pub struct Rig<'a> {
    pub core: ScriptedCore,
    pub client: Client,
    /// This is set when the time is up, or at Ctrl-C.
    must_end: &'a AtomicBool,
    /// What Core has done since the last step that waited, in words.
    core_did: Vec<String>,
    has_waited: bool,
    /// Steps look at the beats from this one on. It is the first that Core's last act could answer.
    first_beat: usize,
}

impl<'a> Rig<'a> {
    pub fn new(core: ScriptedCore, client: Client, must_end: &'a AtomicBool) -> Self {
        Self { core, client, must_end, core_did: Vec::new(), has_waited: false, first_beat: 0 }
    }

    pub fn await_first_beat(&mut self) -> Outcome {
        self.note("listened at SYNAPSYS_CORE_URL");
        self.wait(
            LAUNCH_PATIENCE,
            "a first beat (on a busy machine, try fewer rows with --only)",
            |rig| Ok(!rig.beats().is_empty()),
            |rig| format!("none{}", rig.client.last_words()),
        )
    }

    /// Gives a command as an operator would: with the next token, until it is carried out.
    pub fn command(&mut self, name: &'static str, desired: &'static str) {
        let token = self.core.script().orders.get(name).map_or(0, |order| order.token) + 1;
        self.order(name, desired, token, false);
    }

    /// Puts one entry in every reply from now on, whatever the client reports.
    pub fn repeat(&mut self, name: &'static str, desired: &'static str, token: i64) {
        self.order(name, desired, token, true);
    }

    fn order(&mut self, name: &'static str, desired: &'static str, token: i64, is_repeated: bool) {
        let how_often = if is_repeated { " in every reply" } else { "" };
        self.note(format!("sent {name} \"{desired}\" with token {token}{how_often}"));
        let mut script = self.core.script();
        let run_id = match desired {
            "running" => Some(run_id_of(token)),
            _ => script.orders.get(name).and_then(|order| order.run_id),
        };
        script.orders.insert(name, Order { desired, token, run_id, is_repeated });
    }

    /// Starts a process that lasts, and waits until it is reported as running.
    pub fn start(&mut self, name: &'static str) -> Outcome {
        self.command(name, "running");
        self.await_state(name, "running")
    }

    pub fn behave(&mut self, behaviour: Behaviour, words: &str) {
        self.note(words);
        self.core.script().behaviour = behaviour;
    }

    /// Kills Core, and restarts it after the outage.
    pub fn restart_core(&mut self, outage: Duration) -> Outcome {
        let own_fault = |error| format!("the test could not restart its Core: {error}");
        self.note("was killed");
        self.core.kill().map_err(own_fault)?;
        self.pause(outage)?;
        let words = format!("refused connections for {} s, and came back", outage.as_secs());
        self.behave(Behaviour::Answer, &words);
        self.core.restart().map_err(own_fault)
    }

    /// Notes an act of Core's. The steps that follow look only at later beats.
    pub fn note(&mut self, words: impl Into<String>) {
        if std::mem::take(&mut self.has_waited) {
            self.core_did.clear();
        }
        self.core_did.push(words.into());
        self.first_beat = self.core.script().beats.len();
    }

    /// Returns the beats since Core's last act.
    pub fn beats(&self) -> Vec<Arc<Beat>> {
        self.core.script().beats[self.first_beat..].to_vec()
    }

    /// Waits for a beat that has the process in `state`, with Core's last token acknowledged.
    pub fn await_state(&mut self, name: &str, state: &str) -> Outcome {
        let token = self.core.script().orders.get(name).map_or(0, |order| order.token);
        let expected = format!("{name} to be {state} with ackToken {token}");
        self.await_process(name, &expected, |it| it.is(state) && it.ack() == token)
    }

    /// Waits for a beat in which the process is as expected.
    pub fn await_process(
        &mut self,
        name: &str,
        expected: &str,
        is_right: impl Fn(Process) -> bool,
    ) -> Outcome {
        self.wait(
            PATIENCE,
            expected,
            |rig| Ok(rig.beats().iter().any(|beat| is_right(beat.process(name)))),
            |rig| rig.beats().last().map_or("no beat".into(), |it| it.process(name).to_string()),
        )
    }

    /// Requires the process to be as expected in every beat since Core's last act.
    pub fn check_beats(
        &self,
        name: &str,
        expected: &str,
        is_right: impl Fn(Process) -> bool,
    ) -> Outcome {
        match self.beats().iter().find(|beat| !is_right(beat.process(name))) {
            Some(beat) => Err(self.failure(expected, beat.process(name))),
            None => Ok(()),
        }
    }

    /// Like [`check_beats`](Self::check_beats), once the client has had time to go wrong.
    pub fn holds(
        &mut self,
        name: &str,
        expected: &str,
        is_right: impl Fn(Process) -> bool,
    ) -> Outcome {
        let has_lasted = |rig: &Self| {
            rig.check_beats(name, expected, &is_right)?;
            let beats = rig.beats();
            Ok(beats.len() >= HOLD_BEATS && beats[0].at.elapsed() >= HOLD_TIME)
        };
        self.wait(PATIENCE, expected, has_lasted, |rig| format!("{} beats", rig.beats().len()))
    }

    /// Waits for an event of the probe's, whether or not there is a beat.
    pub fn await_event(&mut self, kind: &str, name: &str) -> Outcome {
        let expected = format!("the event \"{kind} {name}\"");
        self.await_that(&expected, "none", |rig| rig.core.events().count(kind, name) > 0)
    }

    pub fn await_that(
        &mut self,
        expected: &str,
        otherwise: &str,
        is_done: impl Fn(&Self) -> bool,
    ) -> Outcome {
        self.wait(PATIENCE, expected, |rig| Ok(is_done(rig)), |_| otherwise.into())
    }

    pub fn pause(&mut self, duration: Duration) -> Outcome {
        self.poll(duration, "the client to keep running", |_| Ok(false)).map(drop)
    }

    /// Returns whether `is_done` came true in time. It fails only if that does, or the client ends.
    pub fn poll(
        &mut self,
        patience: Duration,
        expected: &str,
        is_done: impl Fn(&Self) -> Outcome<bool>,
    ) -> Outcome<bool> {
        self.has_waited = true;
        let deadline = Instant::now() + patience;
        while !is_done(self)? {
            if let Some(ending) = self.client.ending() {
                return Err(self.failure(expected, format!("nothing more: {ending}")));
            }
            if self.must_end.load(Relaxed) {
                return Err(format!(
                    "not judged: the test's minute ended in the wait for {expected}"
                ));
            }
            if Instant::now() >= deadline {
                return Ok(false);
            }
            sleep(POLL_INTERVAL);
        }
        Ok(true)
    }

    fn wait(
        &mut self,
        patience: Duration,
        expected: &str,
        is_done: impl Fn(&Self) -> Outcome<bool>,
        what_came: impl Fn(&Self) -> String,
    ) -> Outcome {
        if self.poll(patience, expected, is_done)? {
            return Ok(());
        }
        Err(self.failure(expected, format!("{} after {} s", what_came(self), patience.as_secs())))
    }

    pub fn failure(&self, expected: &str, came: impl Display) -> String {
        failure(&self.core_did.join(", and "), expected, came)
    }
}

pub fn failure(core_did: &str, expected: &str, came: impl Display) -> String {
    format!("Core {core_did}; expected {expected}; got {came}")
}

/// Returns the id of the run that the start with this token begins.
pub fn run_id_of(token: i64) -> i64 {
    FIRST_RUN_ID + 2 * token
}
