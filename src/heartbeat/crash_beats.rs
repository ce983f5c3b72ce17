//! The beats that report a crash. They are a shutdown's final beats, made from a copy of the states
//! and the output, since the crashed thread may hold a lock on the originals for good.

use std::sync::Arc;

use super::beat::BeatSender;
use super::context::HeartbeatContext;
use super::driver::Driver;
use super::final_beats::FinalBeats;
use super::source::{BeatSource, CrashState};
use crate::output;
use crate::wire::reply::Reply;
use crate::wire::request::Identity;

/// Returns whether Core has the states and the last lines.
pub fn send(sender: &mut BeatSender, driver: &Driver, context: &HeartbeatContext) -> bool {
    let reason = context.crash.reason(&context.output.hidden_tokens);
    let reason = if reason.trim().is_empty() { "the program crashed" } else { &reason };
    let CrashState { report, outputs } =
        sender.source().state_at_crash(&context.identity(), reason);
    let lines = Arc::new(output::copy_at_crash(&context.output, &outputs, reason));
    sender.replace_sources(Arc::new(FixedReport(report)), Arc::clone(&lines));

    let mut beats = FinalBeats::new(sender, driver, context.crash.deadline());
    if !beats.send_states() {
        return false;
    }
    beats.send_output("the crash left too little time", || false);
    !lines.has_lines()
}

/// Gives the same report for every beat, and takes no commands.
struct FixedReport(Vec<u8>);

impl BeatSource for FixedReport {
    fn beat_begins(&self) {}

    fn revision(&self) -> u64 {
        0
    }

    fn take_report(&self, _: &Identity) -> (u64, Vec<u8>) {
        (0, self.0.clone())
    }

    fn apply_reply(&self, _: &Reply) -> usize {
        0
    }

    fn beat_ended(&self, _: Option<u64>) {}

    fn state_at_crash(&self, _: &Identity, _: &str) -> CrashState {
        CrashState { report: self.0.clone(), outputs: Vec::new() }
    }
}
