//! The beats that end a shutdown: the last states first, and then what output there is time for.
//!
//! A whole fleet may be doing this at once. So output stays paced, and a worker rests between
//! batches, or its backlog would hold up the last states of the others.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::beat::{BeatResult, BeatSender, OutputPolicy};
use super::context::HeartbeatContext;
use super::driver::Driver;
use crate::sync::{self, Deadline};
use crate::transport::Cause;

/// The pause before each further try of a beat that has failed.
const PAUSES_MS: [u64; 3] = [100, 200, 400];
/// A Core that takes this long to fail a beat is slow, and not dead.
const SLOW: Duration = Duration::from_secs(1);
/// A shutdown with no budget does not wait longer than this for a gateway.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
/// This many beats are enough to find a line that is refused, and to give it up.
const MOST_BEATS_WITHOUT_PROGRESS: u32 = 64;

pub fn send(sender: &mut BeatSender, driver: &Driver, context: &HeartbeatContext) {
    let budget_end = driver.refresh_inputs().deadlines.and_then(|deadlines| deadlines.final_beat);
    let mut beats = FinalBeats::new(sender, driver, budget_end);
    if !beats.send_states() {
        context.log.warn("Core did not answer the last beat, so it may go on showing older states");
    } else {
        let dropped_before = context.output.counters.lines_dropped.load(Relaxed);
        beats.send_output("the shutdown left too little time", || context.crash.is_waiting());
        let dropped = context.output.counters.lines_dropped.load(Relaxed) - dropped_before;
        if dropped > 0 {
            context.log.warn(format_args!("lines of output that the shutdown dropped: {dropped}"));
        }
    }
    let unsent = context.output.counters.lines_queued.load(Relaxed);
    if unsent > 0 {
        context.log.warn(format_args!(
            "lines of output that Core had not confirmed by the end of the shutdown: {unsent}"
        ));
    }
}

pub struct FinalBeats<'a> {
    sender: &'a mut BeatSender,
    driver: &'a Driver,
    budget_end: Deadline,
    /// The longest that any of these beats has taken.
    slowest: Duration,
    beats_without_progress: u32,
}

impl<'a> FinalBeats<'a> {
    pub fn new(sender: &'a mut BeatSender, driver: &'a Driver, budget_end: Deadline) -> Self {
        Self { sender, driver, budget_end, slowest: Duration::ZERO, beats_without_progress: 0 }
    }

    /// Returns whether Core has them.
    pub fn send_states(&mut self) -> bool {
        let result = self.beat_with_retries(OutputPolicy::None, self.budget_end);
        let BeatResult::Answered { took, .. } = result else { return false };
        self.sender.batcher.planner.pacer.last_states_arrived(took);
        true
    }

    /// Sends the backlog in order while there is time, and then each run's last lines, after a notice
    /// with `why_cut`. It gives up between batches once `must_end`.
    pub fn send_output(&mut self, why_cut: &str, must_end: impl Fn() -> bool) {
        let least_reserve = self.time_left() / 4;
        // A batch that hangs must leave some of the time that is kept for the last lines.
        let cutoff = self.budget_end.map(|end| end - least_reserve / 2);
        while self.has_lines_to_try() && !must_end() {
            let pacer = &self.sender.batcher.planner.pacer;
            let (rest, reserve) = if self.sender.batcher.is_nearly_empty() {
                // A small backlog holds up no exit, even on a Core that is uneven.
                (Duration::ZERO, least_reserve)
            } else if pacer.is_crowded() {
                // A fleet keeps Core full for as long as it sends backlogs, and the last states
                // that are still waiting need a time when it is not.
                (pacer.rest(), least_reserve * 3)
            } else {
                (pacer.rest(), least_reserve)
            };
            if rest >= self.time_left().saturating_sub(reserve.max(self.slowest * 3)) {
                self.sender.batcher.keep_last_lines(why_cut);
                break;
            }
            self.driver.pause(rest);
            if !self.send_batch(cutoff) && !sync::has_passed(cutoff) {
                return;
            }
        }
        while self.has_lines_to_try() && !must_end() && self.send_batch(self.budget_end) {}
    }

    fn has_lines_to_try(&self) -> bool {
        self.sender.batcher.buffer().has_lines()
            && self.beats_without_progress < MOST_BEATS_WITHOUT_PROGRESS
    }

    /// Returns whether another is worth trying.
    fn send_batch(&mut self, cutoff: Deadline) -> bool {
        let result = self.beat_with_retries(OutputPolicy::BeyondShare, cutoff);
        if matches!(result, BeatResult::Answered { lines: 1.., .. }) {
            self.beats_without_progress = 0;
        } else {
            self.beats_without_progress += 1;
        }
        match result {
            BeatResult::Answered { .. } => true,
            BeatResult::FailedWithOutput => self.pause_after_failure(Duration::from_millis(10)),
            BeatResult::Failed => false,
        }
    }

    /// A dead Core gets a few tries, so that it holds up no exit for long. One that is only slow is
    /// tried for as long as the budget lasts, if there is one.
    fn beat_with_retries(&mut self, output: OutputPolicy, cutoff: Deadline) -> BeatResult {
        let mut pauses = PAUSES_MS.into_iter().map(Duration::from_millis);
        loop {
            let began = Instant::now();
            let result = self.sender.beat(self.driver, output, |_| cutoff);
            self.slowest = self.slowest.max(began.elapsed());
            let Some(failure) = self.sender.last_failure().filter(|_| result == BeatResult::Failed)
            else {
                return result;
            };
            let is_slow = began.elapsed() >= SLOW
                || failure.cause == Cause::Timeout
                || failure.retry_after.is_some_and(|asked| !asked.is_zero());
            let pause = match (is_slow, failure.has_reached_core()) {
                // Each further try to connect would take as long.
                (true, false) => None,
                (true, true) if self.budget_end.is_some() => Some(Duration::ZERO),
                _ => pauses.next(),
            };
            if !pause.is_some_and(|pause| self.pause_after_failure(pause)) {
                return result;
            }
        }
    }

    /// Waits for `usual`, or for as long as a gateway has asked. Returns whether to try again.
    fn pause_after_failure(&self, usual: Duration) -> bool {
        let asked = self.sender.last_failure().and_then(|failure| failure.retry_after);
        let pause = asked.map_or(usual, |asked| asked.max(usual));
        let longest =
            if self.budget_end.is_some() { self.time_left() } else { LONGEST_RETRY_AFTER };
        pause < longest && self.driver.pause(pause)
    }

    fn time_left(&self) -> Duration {
        self.budget_end.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
    }
}
