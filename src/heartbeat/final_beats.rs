//! The beats that end a shutdown: the last states first, and then what output there is time for.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::beat::{BeatResult, BeatSender, OutputPolicy};
use super::context::HeartbeatContext;
use super::driver::Driver;

/// The pause before each further try of a beat that has failed.
const PAUSES_MS: [u64; 3] = [100, 200, 400];
/// No try begins later than this after the first, so that a dead Core holds up no exit for long.
const LATEST_TRY: Duration = Duration::from_secs(2);
/// This many beats are enough to find a line that is refused, and to give it up.
const MOST_BEATS_WITHOUT_PROGRESS: u32 = 64;

pub fn send(sender: &mut BeatSender, driver: &Driver, context: &HeartbeatContext) {
    let last_states = beat_with_retries(sender, driver, OutputPolicy::None);
    let mut is_answering = last_states != BeatResult::Failed;
    if !is_answering {
        context.log.warn("Core did not answer the last beat, so it may go on showing older states");
    }
    let mut without_progress = 0;
    while is_answering
        && context.output.has_lines()
        && without_progress < MOST_BEATS_WITHOUT_PROGRESS
    {
        let result = beat_with_retries(sender, driver, OutputPolicy::Most);
        let has_sent_lines = matches!(result, BeatResult::Answered { lines: 1.., .. });
        without_progress = if has_sent_lines { 0 } else { without_progress + 1 };
        is_answering = match result {
            BeatResult::Answered { .. } => true,
            BeatResult::FailedWithOutput => driver.pause(Duration::from_millis(10)),
            BeatResult::Failed => false,
        };
    }
    let unsent = context.output.counters.lines_queued.load(Relaxed);
    if unsent > 0 {
        context.log.warn(format_args!(
            "lines of output that Core had not confirmed by the end of the shutdown: {unsent}"
        ));
    }
}

fn beat_with_retries(sender: &mut BeatSender, driver: &Driver, output: OutputPolicy) -> BeatResult {
    let began = Instant::now();
    let mut pauses = PAUSES_MS.into_iter().map(Duration::from_millis);
    loop {
        let result = sender.beat(driver, output, |inputs| inputs.deadlines?.final_beat);
        if result != BeatResult::Failed || began.elapsed() >= LATEST_TRY {
            return result;
        }
        let Some(pause) = pauses.next() else { return result };
        if !driver.pause(pause) {
            return result;
        }
    }
}
