//! The extra beat that tells Core of starts before their bodies begin.
//!
//! A default folder dies with its container. If a job killed its program before Core had heard of
//! its start, Core would send that start to every new container. So a confirmed run is *held*
//! until a beat that acknowledges it has been answered, or for a second at most.
//!
//! The starts of one reply are confirmed one by one, on many threads. The beat waits a little for
//! them all, so that they share it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::run::Run;
use crate::sync::Deadline;

const LONGEST_HOLD: Duration = Duration::from_secs(1);
/// The beat waits no longer than this for the other starts, which leaves time for its answer.
const LONGEST_GATHERING: Duration = Duration::from_millis(700);
/// A host that has taken no start for this long is busy, or is itself waiting for the beat.
const HOST_PAUSE: Duration = Duration::from_millis(50);
/// Starts that miss the beat get another, but one reply never costs more than this many.
const MOST_BEATS: usize = 5;

/// How many starts a beat could not show yet.
#[derive(Clone, Copy, Default)]
pub struct PendingStarts {
    pub reserved: usize,
    /// They are confirmed, and on their way to the disk.
    pub unrecorded: usize,
    pub waiting_for_host: usize,
}

#[derive(Default)]
pub struct StartBeat {
    /// How many more extra beats the offers so far may cost.
    beats_left: usize,
    /// When the first and the latest start that no beat has shown yet were confirmed.
    unreported: Option<(Instant, Instant)>,
    /// Each with the end of its wait, earliest first.
    held: Vec<(Instant, Arc<Run>)>,
    /// A wait has run out, and no beat has been answered since. Later starts are not held in turn.
    is_core_silent: bool,
}

impl StartBeat {
    /// A reply has brought starts or resumes that Core is to hear of at once.
    pub fn expect_starts(&mut self) {
        self.beats_left = MOST_BEATS;
        self.core_has_answered();
    }

    pub fn core_has_answered(&mut self) {
        self.is_core_silent = false;
    }

    /// A thread is about to wait inside `accept`, and can take no other start meanwhile. If too
    /// many wait for each to get a beat, they get one between them. That is enough for a job which
    /// kills its program to come first, and be heard of, after a few launches.
    pub fn expect_blocking_accept(&mut self, pending: PendingStarts) {
        if pending.waiting_for_host >= MOST_BEATS {
            self.beats_left = self.beats_left.min(1);
        }
    }

    /// A start has been confirmed. Returns whether there will be a beat for it.
    pub fn try_to_request(&mut self, now: Instant) -> bool {
        if self.beats_left > 0 {
            let first = self.unreported.map_or(now, |(first, _)| first);
            self.unreported = Some((first, now));
        }
        self.beats_left > 0
    }

    /// Returns whether the run is held.
    pub fn try_to_hold(&mut self, run: Arc<Run>, now: Instant) -> bool {
        if !self.is_core_silent {
            self.held.push((now + LONGEST_HOLD, run));
        }
        !self.is_core_silent
    }

    /// When the extra beat is to go, if one is wanted.
    pub fn due(&self, pending: PendingStarts) -> Option<Instant> {
        let (first, latest) = self.unreported?;
        let at_the_latest = first + LONGEST_GATHERING;
        Some(match (pending.reserved + pending.unrecorded, pending.waiting_for_host) {
            (0, 0) => first,
            (0, _) => at_the_latest.min(latest + HOST_PAUSE),
            _ => at_the_latest,
        })
    }

    /// A beat is about to show the starts that are ready. A regular one that comes before the extra
    /// one is due does not count.
    pub fn mark_reported(&mut self, pending: PendingStarts, now: Instant) {
        let Some(due) = self.due(pending) else { return };
        if due <= now {
            self.beats_left = self.beats_left.saturating_sub(1);
        }
        if pending.unrecorded == 0 || self.beats_left == 0 {
            self.unreported = None;
        } else if due <= now {
            self.unreported = Some((now, now));
        }
    }

    /// Takes the runs whose starts Core has heard acknowledged.
    pub fn take_heard(&mut self, is_heard: impl Fn(&Run) -> bool) -> Vec<Arc<Run>> {
        self.held.extract_if(.., |(_, run)| is_heard(run)).map(|(_, run)| run).collect()
    }

    pub fn take_overdue(&mut self, now: Instant) -> Vec<Arc<Run>> {
        let overdue = self.held.partition_point(|&(until, _)| until <= now);
        if overdue > 0 {
            self.is_core_silent = true;
        }
        self.held.drain(..overdue).map(|(_, run)| run).collect()
    }

    pub fn take_all(&mut self) -> Vec<Arc<Run>> {
        self.held.drain(..).map(|(_, run)| run).collect()
    }

    /// When `take_overdue` next has something to give.
    pub fn next_timer(&self) -> Deadline {
        self.held.first().map(|&(until, _)| until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A host takes `offers` starts, and waits for the beat after each. Returns the extra beats.
    fn beats_for_one_thread(offers: usize, uses_accept: bool) -> usize {
        let (mut beat, mut now, mut beats) = (StartBeat::default(), Instant::now(), 0);
        beat.expect_starts();
        for waiting_for_host in (0..offers).rev() {
            let pending = PendingStarts { waiting_for_host, ..PendingStarts::default() };
            if uses_accept {
                beat.expect_blocking_accept(pending);
            }
            if beat.try_to_request(now) {
                now = beat.due(pending).unwrap();
                beat.mark_reported(pending, now);
                beats += 1;
            }
        }
        beats
    }

    #[test]
    fn one_thread_gets_a_beat_for_each_of_a_few_starts_and_not_for_each_of_many() {
        assert_eq!([1, 5, 6, 1000].map(|offers| beats_for_one_thread(offers, true)), [1, 5, 1, 1]);
        assert_eq!(beats_for_one_thread(1000, false), MOST_BEATS);
    }

    #[test]
    fn the_beat_waits_for_starts_that_are_under_way_but_not_for_long() {
        let (mut beat, now) = (StartBeat::default(), Instant::now());
        beat.expect_starts();
        assert!(beat.due(PendingStarts::default()).is_none() && beat.try_to_request(now));
        let under_way = PendingStarts { reserved: 998, unrecorded: 1, waiting_for_host: 0 };
        assert_eq!(beat.due(under_way), Some(now + LONGEST_GATHERING));
        beat.mark_reported(under_way, now);
        assert_eq!(
            beat.due(PendingStarts::default()),
            Some(now),
            "a regular beat is no substitute"
        );
    }

    #[test]
    fn a_core_that_hangs_holds_runs_for_one_second_in_all() {
        let (mut beat, now, run) = (StartBeat::default(), Instant::now(), Run::rehearse("a"));
        let later = now + LONGEST_HOLD;
        assert!(beat.try_to_hold(run.share(), now) && beat.take_overdue(now).is_empty());
        assert_eq!(beat.take_overdue(later).len(), 1);
        assert!(!beat.try_to_hold(run.share(), later));
        beat.expect_starts();
        assert!(beat.try_to_hold(run.share(), later));
        assert!(beat.take_heard(|_| false).is_empty());
        assert_eq!(beat.take_heard(|_| true).len(), 1);
    }
}
