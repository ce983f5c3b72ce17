//! The beats that end a shutdown: the last states first, and then what output there is time for.

use std::time::{Duration, Instant};

use super::Driver;
use super::beat::{Beater, Cargo, Outcome};
use crate::output::Buffer;

/// Before each further try of a beat that has failed.
const PAUSES_MS: [u64; 3] = [100, 200, 400];
/// No try begins later than this after the first, so that a dead Core holds up no exit for long.
const LATEST_TRY: Duration = Duration::from_secs(2);
/// Enough beats to find a line that is refused, and to give it up.
const MOST_FRUITLESS_BEATS: u32 = 64;

pub fn say(beater: &mut Beater, driver: &Driver, output: &Buffer) {
    let mut is_answering = insist(beater, driver, Cargo::None) != Outcome::Failed;
    let mut fruitless = 0;
    while is_answering && output.has_lines() && fruitless < MOST_FRUITLESS_BEATS {
        let outcome = insist(beater, driver, Cargo::Most);
        let has_sent_lines = matches!(outcome, Outcome::Answered { lines: 1.., .. });
        fruitless = if has_sent_lines { 0 } else { fruitless + 1 };
        is_answering = match outcome {
            Outcome::Answered { .. } => true,
            Outcome::Setback => driver.pause(Duration::from_millis(10)),
            Outcome::Failed => false,
        };
    }
}

fn insist(beater: &mut Beater, driver: &Driver, cargo: Cargo) -> Outcome {
    let (began, mut pauses) = (Instant::now(), PAUSES_MS.into_iter().map(Duration::from_millis));
    loop {
        let outcome = beater.beat(driver, cargo, |outlook| outlook.ending?.final_beat);
        let may_retry = outcome == Outcome::Failed && began.elapsed() < LATEST_TRY;
        if !(may_retry && pauses.next().is_some_and(|pause| driver.pause(pause))) {
            return outcome;
        }
    }
}
