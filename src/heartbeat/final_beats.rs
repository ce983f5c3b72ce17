//! The beats that end a shutdown: the last states first, and then what output there is time for.
//!
//! A whole fleet may be doing this at once. So output stays paced, and a worker rests after a batch
//! that had to queue, or its backlog would hold up the last states of the others.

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
const LONGEST_REST: Duration = Duration::from_secs(3);
/// This many beats are enough to find a line that is refused, and to give it up.
const MOST_BEATS_WITHOUT_PROGRESS: u32 = 64;

pub fn send(sender: &mut BeatSender, driver: &Driver, context: &HeartbeatContext) {
    let budget_end = driver.refresh_inputs().deadlines.and_then(|deadlines| deadlines.final_beat);
    let mut beats =
        FinalBeats { sender, driver, budget_end, cutoff: budget_end, slowest: Duration::ZERO };
    if beats.beat_with_retries(OutputPolicy::None) == BeatResult::Failed {
        context.log.warn("Core did not answer the last beat, so it may go on showing older states");
    } else {
        let dropped_before = context.output.counters.lines_dropped.load(Relaxed);
        beats.send_output(context);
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

struct FinalBeats<'a> {
    sender: &'a mut BeatSender,
    driver: &'a Driver,
    budget_end: Deadline,
    /// When a beat in flight is given up.
    cutoff: Deadline,
    /// The longest that any of these beats has taken.
    slowest: Duration,
}

impl FinalBeats<'_> {
    fn send_output(&mut self, context: &HeartbeatContext) {
        let least_reserve = self.time_left() / 4;
        let (mut is_trimmed, mut without_progress) = (false, 0);
        while context.output.has_lines() && without_progress < MOST_BEATS_WITHOUT_PROGRESS {
            if !is_trimmed {
                // The end of the budget is kept for each run's last lines. A worker that has had to
                // wait long sends them early and leaves, since a fleet has no room for all backlogs.
                let spare = self.time_left().saturating_sub(least_reserve.max(self.slowest * 3));
                let rest = self.sender.rest().min(LONGEST_REST);
                is_trimmed = rest >= spare;
                self.cutoff = self.budget_end;
                if is_trimmed {
                    self.sender.keep_last_lines();
                } else {
                    self.driver.pause(rest);
                    // A batch that hangs must leave some of that end.
                    self.cutoff = self.budget_end.map(|end| end - least_reserve / 2);
                }
            }
            let result = self.beat_with_retries(OutputPolicy::BeyondShare);
            let has_sent_lines = matches!(result, BeatResult::Answered { lines: 1.., .. });
            without_progress = if has_sent_lines { 0 } else { without_progress + 1 };
            let can_go_on = match result {
                BeatResult::Answered { .. } => true,
                BeatResult::FailedWithOutput => self.pause_after_failure(Duration::from_millis(10)),
                // A beat that was cut off leaves time for the last lines.
                BeatResult::Failed => !is_trimmed && sync::has_passed(self.cutoff),
            };
            if !can_go_on {
                return;
            }
        }
    }

    /// A dead Core gets a few tries, so that it holds up no exit for long. One that is only slow is
    /// tried for as long as the budget lasts, if there is one.
    fn beat_with_retries(&mut self, output: OutputPolicy) -> BeatResult {
        let mut pauses = PAUSES_MS.into_iter().map(Duration::from_millis);
        loop {
            let began = Instant::now();
            let result = self.sender.beat(self.driver, output, |_| self.cutoff);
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
