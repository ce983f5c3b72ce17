//! The rows about states, and the two types of process.

use crate::conform::rig::{Outcome, Rig};

pub fn stopping_lasts_as_long_as_the_stop(rig: &mut Rig) -> Outcome {
    let expected = "slow to be stopping until its body has returned";
    rig.start("slow")?;
    rig.await_event("start", "slow")?;
    rig.command("slow", "stopping");
    rig.await_process("slow", "slow to end", |it| it.ends() > 0 && it.is("idle"))?;
    rig.check_beats("slow", expected, |it| {
        let has_taken_the_stop = it.ack() >= 2;
        it.ends() > 0 || it.is("stopping") || (it.is("running") && !has_taken_the_stop)
    })?;
    rig.await_process("slow", expected, |it| it.is("stopping"))
}

pub fn failed_lasts_until_a_command(rig: &mut Rig) -> Outcome {
    rig.command("crash", "running");
    rig.await_state("crash", "failed")?;
    // `idle` is no command, even with a new token.
    for token in [1, 2] {
        rig.repeat("crash", "idle", token);
        rig.holds("crash", "it to stay failed, after one run", |it| {
            it.is("failed") && it.starts() == 1
        })?;
    }
    rig.command("crash", "running");
    rig.await_process("crash", "it to run again", |it| it.starts() > 1)
}

pub fn endless_runs_until_stopped(rig: &mut Rig) -> Outcome {
    rig.start("loop")?;
    rig.check_beats("loop", "the type endless", |it| it.entry["type"] == "endless")?;
    rig.await_event("start", "loop")?;
    rig.note("gave no command after loop had begun");
    rig.holds("loop", "it to run on", |it| it.is("running") && it.ends() == 0)?;
    rig.command("loop", "stopping");
    rig.await_process("loop", "its body to end, and idle", |it| it.ends() > 0 && it.is("idle"))
}

pub fn progressive_finishes_or_is_cancelled(rig: &mut Rig) -> Outcome {
    rig.command("job", "running");
    rig.await_process("job", "job to run, and to be idle again", |it| {
        it.starts() > 0 && it.ack() == 1 && it.is("idle")
    })?;
    rig.check_beats("job", "the type progressive", |it| it.entry["type"] == "progressive")?;
    rig.start("long")?;
    rig.command("long", "stopping");
    rig.await_state("long", "idle")
}
