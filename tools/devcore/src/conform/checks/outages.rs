//! The rows about a Core that hangs, fails or restarts.

use std::time::Duration;

use crate::conform::rig::{Outcome, Rig};
use crate::conform::scripted_core::Behaviour;

const SHORT_OUTAGE: Duration = Duration::from_secs(3);
/// This outlasts a client that gives up after ten tries.
const LONG_OUTAGE: Duration = Duration::from_secs(11);

/// A connection on loopback is made or refused at once, so only the request's timeout can be seen.
pub fn gives_up_on_a_request(rig: &mut Rig) -> Outcome {
    rig.behave(Behaviour::Hang, "read a beat and never answered");
    let expected = "the client to close the connection after its request timeout of 1 s";
    rig.await_that(expected, "an open one", |rig| rig.core.script().requests_given_up > 0)?;
    rig.behave(Behaviour::Answer, "answered again after a beat had timed out");
    rig.start("loop")
}

pub fn carries_on_without_core(rig: &mut Rig) -> Outcome {
    rig.command("long", "running");
    rig.start("loop")?;
    rig.await_state("long", "running")?;
    rig.restart_core(LONG_OUTAGE)?;
    both_run_on(rig)?;
    rig.behave(Behaviour::Unavailable, "answered with status 503");
    rig.await_that("the client to try again", "fewer than 2 beats", |rig| rig.beats().len() >= 2)?;
    rig.behave(Behaviour::Answer, "answered again after two beats with status 503");
    both_run_on(rig)
}

fn both_run_on(rig: &mut Rig) -> Outcome {
    rig.await_process("loop", "the beats to go on", |_| true)?;
    for name in ["loop", "long"] {
        rig.check_beats(name, &format!("{name} to have kept running"), |it| {
            it.is("running") && it.ends() == 0
        })?;
    }
    Ok(())
}

pub fn keeps_its_tokens(rig: &mut Rig) -> Outcome {
    rig.command("job", "running");
    rig.start("loop")?;
    rig.await_state("job", "idle")?;
    rig.restart_core(SHORT_OUTAGE)?;
    for name in ["loop", "job"] {
        rig.holds(name, &format!("{name} to keep ackToken 1"), |it| it.ack() == 1)?;
    }
    Ok(())
}

pub fn converges_with_no_replay(rig: &mut Rig) -> Outcome {
    // Just after a beat, no other can come between the two commands and the change of behaviour.
    rig.note("answered as usual");
    rig.await_process("job", "a beat", |_| true)?;
    rig.command("job", "running");
    rig.command("loop", "running");
    rig.behave(Behaviour::AnswerOnceAndThenHang, "heard no acknowledgement");
    rig.await_event("start", "job")?;
    rig.await_event("start", "loop")?;
    rig.restart_core(SHORT_OUTAGE)?;
    rig.note("still had the two starts that it sent before");
    rig.await_state("job", "idle")?;
    rig.await_state("loop", "running")?;
    for name in ["job", "loop"] {
        rig.holds(name, &format!("one run of {name}"), |it| it.starts() == 1)?;
    }
    rig.command("loop", "stopping");
    rig.await_state("loop", "idle")
}
