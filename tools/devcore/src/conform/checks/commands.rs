//! The rows about commands and their tokens.

use std::time::Duration;

use serde_json::{Value, json};

use crate::conform::observed::Process;
use crate::conform::rig::{Outcome, Rig, run_id_of};

/// A beat that arrives within this time of an event may have been written before it.
const TIME_IN_FLIGHT: Duration = Duration::from_millis(300);

fn is_in_first_run(process: Process) -> bool {
    process.is("running") && process.starts() <= 1 && process.ends() == 0
}

pub fn only_a_higher_token_counts(rig: &mut Rig) -> Outcome {
    // One needs more than 32 bits, and the one below the other is greater as text.
    let (loop_token, job_token) = (5_000_000_000, 10);
    rig.repeat("loop", "running", loop_token);
    rig.await_state("loop", "running")?;
    rig.repeat("job", "running", job_token);
    rig.await_process("job", "job to run, since loop's token is not its own", |it| {
        it.starts() > 0 && it.ack() == job_token && it.is("idle")
    })?;
    // First each gets a token that equals its own, and then a lower one.
    for lower_by in [0, 1] {
        rig.repeat("loop", "stopping", loop_token - lower_by);
        rig.repeat("job", "running", job_token - lower_by);
        rig.holds("loop", &format!("loop to run on with ackToken {loop_token}"), |it| {
            is_in_first_run(it) && it.ack() == loop_token
        })?;
        rig.check_beats(
            "job",
            &format!("job to keep ackToken {job_token}, after one run"),
            |it| it.starts() == 1 && it.ack() == job_token,
        )?;
    }
    Ok(())
}

/// A start that comes during a stop may be left unacknowledged, or queued, but never dropped.
pub fn acknowledges_after_accepting(rig: &mut Rig) -> Outcome {
    let expected = "the new ackToken only once the run is accepted";
    rig.command("slow", "running");
    rig.await_process("slow", "slow to run", |it| it.is("running") && it.ack() == 1)?;
    rig.check_beats("slow", expected, |it| it.ack() < 1 || it.is("running"))?;
    rig.await_event("start", "slow")?;
    rig.command("slow", "stopping");
    rig.await_event("stop", "slow")?;
    rig.note("waited until slow was stopping");
    rig.command("slow", "running");
    rig.await_process("slow", "ackToken 3, at the latest after the stop", |it| it.ack() == 3)?;
    rig.await_process("slow", "the start that it acknowledged to run", |it| it.starts() >= 2)
}

pub fn acknowledges_on_the_next_beat(rig: &mut Rig) -> Outcome {
    for (desired, event, token) in [("running", "start", 1), ("stopping", "end", 2)] {
        rig.command("loop", desired);
        let expected = format!("ackToken {token} on the next beat");
        rig.await_event(event, "loop")?;
        rig.pause(TIME_IN_FLIGHT)?;
        // An extra beat that shows the command's effect was written after it was accepted.
        let has_effect = |it: Process| it.is("running") == (desired == "running");
        rig.check_beats("loop", &expected, |it| !has_effect(it) || it.ack() == token)?;
        rig.note(format!("sent loop \"{desired}\" with token {token}, and saw it act"));
        rig.await_process("loop", &expected, |_| true)?;
        rig.check_beats("loop", &expected, |it| it.ack() == token)?;
    }
    Ok(())
}

pub fn idle_is_no_command(rig: &mut Rig) -> Outcome {
    rig.command("long", "running");
    rig.start("loop")?;
    rig.await_state("long", "running")?;
    // Core sends the first after every start, and the second to a worker that has restarted.
    for token in [1, 2] {
        for name in ["loop", "long", "job"] {
            rig.repeat(name, "idle", token);
        }
        rig.holds("loop", "loop to run on", is_in_first_run)?;
        rig.check_beats("long", "long to run on", is_in_first_run)?;
        rig.check_beats("job", "job not to start", |it| it.starts() == 0)?;
    }
    Ok(())
}

pub fn failed_is_rejected(rig: &mut Rig) -> Outcome {
    rig.start("loop")?;
    rig.repeat("loop", "failed", 2);
    rig.repeat("job", "failed", 1);
    rig.holds("loop", "loop to run on, and to keep ackToken 1", |it| {
        is_in_first_run(it) && it.ack() == 1
    })?;
    rig.check_beats("job", "job to stay idle, and to keep ackToken 0", |it| {
        it.is("idle") && it.starts() == 0 && it.ack() == 0
    })
}

pub fn returns_the_run_id(rig: &mut Rig) -> Outcome {
    // The second run shows a client that keeps the first id.
    for token in [1, 3] {
        let run_id = run_id_of(token);
        let expected = format!("the runId that it came with, {run_id}");
        let is_right = |it: Process| {
            let is_in_run = it.ack() >= token && it.is_live();
            !is_in_run || it.entry["runId"].as_i64() == Some(run_id)
        };
        rig.start("slow")?;
        rig.check_beats("slow", &expected, is_right)?;
        rig.command("slow", "stopping");
        rig.await_state("slow", "idle")?;
        rig.check_beats("slow", &expected, is_right)?;
    }
    Ok(())
}

pub fn tolerates_unknown_fields(rig: &mut Rig) -> Outcome {
    rig.core.script().edit_reply = Some(Box::new(|reply| {
        reply["notice"] = json!({"until": null, "levels": [1.5, "two"]});
        for entry in entries_of(reply) {
            entry["priority"] = json!({"class": "bulk", "weights": [1, 2]});
        }
    }));
    rig.note("added the field notice to its replies and priority to their entries");
    rig.start("loop")
}

pub fn a_repeated_command_acts_once(rig: &mut Rig) -> Outcome {
    // One ends well, one fails and one lasts, so the repeat meets each state.
    let names = ["job", "crash", "loop"];
    for name in names {
        rig.repeat(name, "running", 1);
    }
    for name in names {
        rig.await_process(name, &format!("{name} to run"), |it| it.starts() > 0)?;
    }
    rig.note("sent job, crash and loop the same start in every reply");
    for name in names {
        rig.holds(name, &format!("one run of {name}"), |it| it.starts() == 1)?;
    }
    Ok(())
}

pub fn a_slow_stop_is_delivered_once(rig: &mut Rig) -> Outcome {
    rig.start("slow")?;
    rig.await_event("start", "slow")?;
    rig.command("slow", "stopping");
    rig.await_process("slow", "slow to end", |it| it.ends() > 0 && !it.is("stopping"))?;
    rig.await_process("slow", "its stop hook to be called", |it| it.stops() > 0)?;
    rig.check_beats("slow", "one call of its stop hook", |it| it.stops() <= 1)?;
    let expected = "a beat with ackToken 2 before its end, or Core delivers the stop again";
    rig.await_process("slow", expected, |it| it.ack() == 2 && it.ends() == 0)
}

pub fn a_malformed_process_spoils_no_other(rig: &mut Rig) -> Outcome {
    let malformed = [
        json!({"name": "crash", "desiredState": "running", "desiredToken": "one"}),
        json!({"desiredState": "running", "desiredToken": 1}),
        json!({"name": "crash", "desiredState": "asleep", "desiredToken": 1}),
        Value::Null,
    ];
    for (done, entry) in malformed.into_iter().enumerate() {
        rig.note(format!("began its replies with the entry {entry}"));
        rig.core.script().edit_reply = Some(Box::new(move |reply| {
            // This is the other direction: Core leaves out a process that it could not read.
            entries_of(reply).retain(|it| it["name"] != "crash");
            entries_of(reply).insert(0, entry.clone());
        }));
        rig.command("job", "running");
        rig.await_process("job", "job to run all the same", |it| {
            it.starts() > done && it.ack() > done as i64 && it.is("idle")
        })?;
    }
    Ok(())
}

fn entries_of(reply: &mut Value) -> &mut Vec<Value> {
    reply["processes"].as_array_mut().expect("every reply is made with that array")
}
