//! The rows about what every beat holds, and when it comes.
//!
//! They share one scenario, the tour: the client is left idle, taken through every state, and left
//! idle again. The tour itself demands nothing, and each row then reads its beats.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::conform::client::{TOKEN, WORKER_NAME};
use crate::conform::observed::Beat;
use crate::conform::rig::{Outcome, Rig, failure};
use crate::conform::scripted_core::{Behaviour, PATH_PREFIX};

const PROCESSES: [&str; 5] = ["loop", "slow", "job", "long", "crash"];
const STATES: [&str; 4] = ["idle", "running", "stopping", "failed"];
/// The pace is judged by this many gaps in a row. A busy machine can spoil a few, so any such
/// stretch of the idle time will do.
const STRETCH: usize = 4;
const LONGEST_IDLE_TIME: Duration = Duration::from_secs(12);
const LONGEST_STAGE: Duration = Duration::from_secs(7);
/// A gap may differ from the interval by this share of it.
const TOLERANCE: f64 = 0.15;
/// A gap of this many intervals is more than a busy machine explains, and less than `slow`'s stop.
const LONGEST_GAP: f64 = 3.2;
const IDLE: &str = "gave no command, and took 0.3 s to answer each beat";
const TOURED: &str = "started and stopped the five processes";

#[derive(Default)]
pub struct Tour {
    beats: Vec<Arc<Beat>>,
    /// These came before the first command, and were answered slowly.
    idle_beats: Vec<Arc<Beat>>,
    /// Whether the beats went on after the last run had ended.
    has_closing_beat: bool,
    listening_ports: Vec<u16>,
    /// Why the tour ended early. The beats until then are still judged.
    interruption: Option<String>,
}

pub fn take(rig: &mut Rig) -> Tour {
    let mut tour = Tour::default();
    tour.interruption = take_stages(rig, &mut tour).err();
    tour.beats = rig.core.script().beats.clone();
    tour
}

fn take_stages(rig: &mut Rig, tour: &mut Tour) -> Outcome {
    let goes_on = "the client to keep running";
    tour.listening_ports = rig.client.listening_ports();
    // A client that pauses for its interval after each reply is late by the reply's time.
    rig.behave(Behaviour::AnswerSlowly, IDLE);
    rig.poll(LONGEST_IDLE_TIME, goes_on, |rig| {
        let beats = rig.beats();
        Ok(declared_interval(&beats).is_some_and(|it| is_steady_at(&gaps(&beats), it)))
    })?;
    tour.idle_beats = rig.beats();

    rig.behave(Behaviour::Answer, "answered at once");
    for name in PROCESSES {
        rig.command(name, "running");
    }
    rig.poll(LONGEST_STAGE, goes_on, |rig| Ok(beats_after(rig, "start", "crash") >= 2))?;
    tour.listening_ports.extend(rig.client.listening_ports());
    for name in ["loop", "slow", "long"] {
        rig.command(name, "stopping");
    }
    rig.poll(LONGEST_STAGE, goes_on, |rig| Ok(beats_after(rig, "end", "slow") >= 1))?;

    // An extra beat that reports the last end is not yet a beat of an idle client.
    rig.note("gave no more commands");
    let closing_time = Instant::now() + Duration::from_secs(2);
    tour.has_closing_beat = rig.poll(LONGEST_STAGE, goes_on, |rig| {
        Ok(rig.beats().iter().any(|beat| beat.at > closing_time))
    })?;
    Ok(())
}

fn beats_after(rig: &Rig, event: &str, name: &str) -> usize {
    rig.beats().iter().filter(|beat| beat.events.count(event, name) > 0).count()
}

fn declared_interval(beats: &[Arc<Beat>]) -> Option<f64> {
    let seconds = beats.last()?.body["heartbeatInterval"].as_f64()?;
    (seconds > 0.0).then_some(seconds)
}

/// Returns the seconds from each beat to the next.
fn gaps(beats: &[Arc<Beat>]) -> Vec<f64> {
    beats.windows(2).map(|pair| (pair[1].at - pair[0].at).as_secs_f64()).collect()
}

fn is_steady_at(gaps: &[f64], interval: f64) -> bool {
    let is_near = |gap: &f64| (gap - interval).abs() <= interval * TOLERANCE;
    gaps.windows(STRETCH).any(|stretch| stretch.iter().all(is_near))
}

fn in_words(gaps: &[f64]) -> String {
    if gaps.is_empty() {
        return "no beat after its first".into();
    }
    format!("gaps of {:.2?} s", &gaps[..gaps.len().min(8)])
}

impl Tour {
    /// The rows about the pace need the whole tour.
    fn check_whole(&self) -> Outcome {
        self.interruption.clone().map_or(Ok(()), Err)
    }

    fn idle_gaps(&self) -> Vec<f64> {
        gaps(&self.idle_beats)
    }

    fn check_field(&self, key: &str, expected: &str, is_right: fn(&Value) -> bool) -> Outcome {
        let Some(beat) = self.beats.iter().find(|beat| !is_right(&beat.body[key])) else {
            return Ok(());
        };
        let came = beat.body.get(key).map_or("a beat without it".into(), Value::to_string);
        Err(failure(TOURED, &format!("every beat's {key} to be {expected}"), came))
    }

    fn check_entries(&self, expected: &str, is_right: fn(&Value) -> bool) -> Outcome {
        let mut entries = self.beats.iter().flat_map(|beat| beat.entries()).peekable();
        if entries.peek().is_none() {
            return Err(failure(TOURED, expected, "no process at all"));
        }
        match entries.find(|entry| !is_right(entry)) {
            Some(entry) => Err(failure(TOURED, expected, entry)),
            None => Ok(()),
        }
    }
}

fn is_text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.trim().is_empty())
}

pub fn sends_its_name(tour: &Tour) -> Outcome {
    let expected = format!("{WORKER_NAME:?}, the name that it was given");
    tour.check_field("workerName", &expected, |name| name == WORKER_NAME)
}

pub fn sends_its_framework(tour: &Tour) -> Outcome {
    tour.check_field("framework", "a name", is_text)
}

pub fn sends_its_host(tour: &Tour) -> Outcome {
    tour.check_field("host", "a name", is_text)
}

pub fn keeps_the_interval_it_declares(tour: &Tour) -> Outcome {
    let is_whole = |value: &Value| value.as_i64().is_some_and(|seconds| seconds > 0);
    tour.check_field("heartbeatInterval", "a positive whole number", is_whole)?;
    let interval = declared_interval(&tour.beats).unwrap_or_default();
    let expected = format!("a beat every {interval} s, as declared");
    tour.check_whole()?;
    if !is_steady_at(&tour.idle_gaps(), interval) {
        return Err(failure(IDLE, &expected, in_words(&tour.idle_gaps())));
    }
    // Extra beats make some of these shorter, and a busy machine may make a few longer.
    let is_busy = |beat: &Beat| PROCESSES.iter().any(|name| beat.process(name).is_live());
    let busy_gaps: Vec<f64> = (tour.beats.iter().zip(gaps(&tour.beats)))
        .filter_map(|(beat, gap)| is_busy(beat).then_some(gap))
        .collect();
    let late = busy_gaps.iter().filter(|&&gap| gap > interval * (1.0 + TOLERANCE)).count();
    if 2 * late > busy_gaps.len() {
        return Err(failure(TOURED, &expected, in_words(&busy_gaps)));
    }
    Ok(())
}

pub fn posts_on_a_fixed_interval(tour: &Tour) -> Outcome {
    let expected = format!("POST {PATH_PREFIX}/api/v1/workers/heartbeat");
    let core_did = format!("had a URL that ends in {PATH_PREFIX}");
    for beat in &tour.beats {
        if beat.request_line != expected {
            return Err(failure(&core_did, &expected, &beat.request_line));
        }
        let credentials = beat.authorization.as_deref().and_then(|it| it.split_once(' '));
        // Another token is not quoted, since it may be a real one.
        let came = match credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer")) {
            Some((_, TOKEN)) => continue,
            Some(_) => "another token",
            None => "no bearer token",
        };
        return Err(failure("gave SYNAPSYS_CORE_TOKEN", "it in Authorization: Bearer", came));
    }
    tour.check_whole()?;
    // Whether this is the interval that it declares is for row R4.
    let idle_gaps = tour.idle_gaps();
    let Some(interval) = idle_gaps.iter().find(|&&gap| is_steady_at(&idle_gaps, gap)) else {
        return Err(failure(IDLE, "beats at even gaps", in_words(&idle_gaps)));
    };
    let limit = interval.max(1.0) * LONGEST_GAP;
    match gaps(&tour.beats).into_iter().find(|&gap| gap > limit) {
        Some(gap) => Err(failure(TOURED, "beats at even gaps", format!("a gap of {gap:.1} s"))),
        None => Ok(()),
    }
}

pub fn sends_every_process(tour: &Tour) -> Outcome {
    let first_names = tour.beats[0].entries().iter().filter_map(|entry| entry["name"].as_str());
    let names: Vec<&str> = PROCESSES.into_iter().chain(first_names).collect();
    for beat in &tour.beats {
        if let Some(name) = names.iter().find(|name| beat.process(name).entry.is_null()) {
            let came = format!("a beat without {name:?}");
            return Err(failure(TOURED, "every process in every beat", came));
        }
    }
    Ok(())
}

pub fn describes_each_process(tour: &Tour) -> Outcome {
    let expected = "a name, the type endless or progressive, a currentState and a whole ackToken";
    tour.check_entries(expected, |entry| {
        is_text(&entry["name"])
            && (entry["type"] == "endless" || entry["type"] == "progressive")
            && is_text(&entry["currentState"])
            && entry["ackToken"].is_i64()
    })
}

pub fn beats_while_idle(tour: &Tour) -> Outcome {
    tour.check_whole()?;
    if tour.idle_beats.len() <= STRETCH {
        let came = format!("{} in {} s", tour.idle_beats.len(), LONGEST_IDLE_TIME.as_secs());
        return Err(failure(IDLE, "a beat each second", came));
    }
    if !tour.has_closing_beat {
        return Err(failure(TOURED, "the beats to go on once all had ended", "none"));
    }
    Ok(())
}

pub fn opens_no_port(tour: &Tour) -> Outcome {
    match tour.listening_ports.first() {
        Some(port) => Err(failure(TOURED, "no listener", format!("one on TCP port {port}"))),
        None => Ok(()),
    }
}

pub fn reports_known_states(tour: &Tour) -> Outcome {
    tour.check_entries("idle, running, stopping or failed", |entry| {
        STATES.iter().any(|state| entry["currentState"] == *state)
    })
}
