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
/// A thread that waits in each `accept` cannot let starts share a beat. Up to this many in a reply
/// get a beat each. More get one between them, which is enough for every launch to use one up.
const FEW_STARTS: usize = 5;

/// How many offers have not been confirmed yet.
#[derive(Clone, Copy, Default)]
pub struct OpenOffers {
    pub reserved: usize,
    pub waiting_for_host: usize,
}

#[derive(Default)]
pub struct StartBeat {
    /// How many more extra beats the offers so far may cost.
    beats_left: usize,
    /// When the first and the latest start that no beat has shown yet were confirmed.
    unreported: Option<(Instant, Instant)>,
    /// Each with the first revision whose beat acknowledges it.
    held: Vec<(u64, Arc<Run>)>,
    /// It stays in the past while Core does not answer, so that later starts are not held in turn.
    hold_until: Deadline,
}

impl StartBeat {
    /// A reply has brought so many starts or resumes that Core is to hear of at once.
    pub fn expect(&mut self, offers: usize) {
        self.beats_left = self.beats_left.max(if offers <= FEW_STARTS { offers } else { 1 });
        if self.held.is_empty() {
            self.hold_until = None;
        }
    }

    /// One of them has been confirmed. Returns whether there will be a beat for it.
    pub fn request(&mut self, now: Instant) -> bool {
        if self.beats_left > 0 {
            let first = self.unreported.map_or(now, |(first, _)| first);
            self.unreported = Some((first, now));
        }
        self.beats_left > 0
    }

    /// Returns whether the run is held.
    pub fn hold(&mut self, run: Arc<Run>, revision: u64, now: Instant) -> bool {
        let is_held = now < *self.hold_until.get_or_insert(now + LONGEST_HOLD);
        if is_held {
            self.held.push((revision, run));
        }
        is_held
    }

    /// When the extra beat is to go, if one is wanted.
    pub fn due(&self, open: OpenOffers) -> Option<Instant> {
        let (first, latest) = self.unreported?;
        let at_the_latest = first + LONGEST_GATHERING;
        Some(match (open.reserved, open.waiting_for_host) {
            (0, 0) => first,
            (0, _) => at_the_latest.min(latest + HOST_PAUSE),
            _ => at_the_latest,
        })
    }

    /// A beat is about to show every start so far. A regular one that comes early costs nothing.
    pub fn mark_reported(&mut self, open: OpenOffers, now: Instant) {
        if self.due(open).is_some_and(|due| due <= now) {
            self.beats_left -= 1;
        }
        if open.reserved + open.waiting_for_host == 0 {
            self.beats_left = 0;
        }
        self.unreported = None;
    }

    /// Takes the runs that a beat of this revision, now answered, has acknowledged.
    pub fn take_heard(&mut self, revision: u64) -> Vec<Arc<Run>> {
        let heard = self.held.extract_if(.., |(needed, _)| *needed <= revision);
        let runs = heard.map(|(_, run)| run).collect();
        if self.held.is_empty() {
            self.hold_until = None;
        }
        runs
    }

    pub fn take_overdue(&mut self, now: Instant) -> Vec<Arc<Run>> {
        if self.next_timer().is_none_or(|until| now < until) {
            return Vec::new();
        }
        self.held.drain(..).map(|(_, run)| run).collect()
    }

    /// When `take_overdue` next has something to give.
    pub fn next_timer(&self) -> Deadline {
        self.hold_until.filter(|_| !self.held.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A host takes `offers` starts, and waits for the beat after each. Returns the extra beats.
    fn beats_for_one_thread(offers: usize) -> usize {
        let (mut beat, mut now, mut beats) = (StartBeat::default(), Instant::now(), 0);
        beat.expect(offers);
        for waiting_for_host in (0..offers).rev() {
            let open = OpenOffers { reserved: 0, waiting_for_host };
            if beat.request(now) {
                now = beat.due(open).unwrap();
                beat.mark_reported(open, now);
                beats += 1;
            }
        }
        beats
    }

    #[test]
    fn one_thread_gets_a_beat_for_each_of_a_few_starts_and_one_for_many() {
        assert_eq!([1, 5, 6, 1000].map(beats_for_one_thread), [1, 5, 1, 1]);
    }

    #[test]
    fn the_beat_waits_for_reserved_starts_but_not_for_long() {
        let (mut beat, now) = (StartBeat::default(), Instant::now());
        beat.expect(1000);
        assert!(beat.due(OpenOffers::default()).is_none() && beat.request(now));
        let some_reserved = OpenOffers { reserved: 999, waiting_for_host: 0 };
        assert_eq!(beat.due(some_reserved), Some(now + LONGEST_GATHERING));
        beat.mark_reported(some_reserved, now);
        assert!(beat.request(now), "a regular beat in between must not use the extra one up");
        assert_eq!(beat.due(OpenOffers::default()), Some(now));
    }

    #[test]
    fn a_core_that_hangs_holds_runs_for_one_second_in_all() {
        let (mut beat, now, run) = (StartBeat::default(), Instant::now(), Run::rehearse("a"));
        assert!(beat.hold(run.share(), 1, now) && beat.take_overdue(now).is_empty());
        assert_eq!(beat.take_overdue(now + LONGEST_HOLD).len(), 1);
        assert!(!beat.hold(run.share(), 2, now + LONGEST_HOLD));
        beat.expect(1);
        assert!(beat.hold(run.share(), 3, now + LONGEST_HOLD));
        assert_eq!((beat.take_heard(2).len(), beat.take_heard(3).len()), (0, 1));
    }
}
