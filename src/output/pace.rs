//! How many lines a beat may carry. The rule has no clock and no I/O: it is told the time, and what
//! became of each beat.
//!
//! A worker begins at the *floor* of 100 lines. A batch *adds* the time of its beat, less that of the
//! quickest recent beat. The *target* for that is 0.2 s, or more for a share above 20%. A batch has
//! *queued* if it took a quarter longer than the quickest recent one would have at its size.
//!
//! | After a batch that | The limit |
//! | --- | --- |
//! | queued, or added more than the target | halves, to the floor at least, and does not grow for three batches |
//! | was full, and did neither | grows by a quarter, or to what would add 30 ms, within the target and 4,000 lines |
//! | was not full, or was empty | shrinks by a quarter, to the floor at least, since a fleet may wake at once |
//! | failed within a quarter of the timeout | halves, to the floor at least |
//! | failed later than that | falls to a sixteenth of the floor, or of itself if less: Core is overloaded |
//!
//! So a fleet stops growing when its beats begin to meet, well before Core is full. Below the floor
//! the target is half an interval, and only a wait of a quarter of the timeout is a queue, which
//! halves the limit again. It grows by a quarter, also after a beat that had no lines to carry.
//!
//! A thin link can also take it below the floor. Three batches in a row that each add half an
//! interval, with no queue, are followed by three beats with no output. If all are quick, the link
//! is to blame, and the limit halves. If not, Core is slow whatever a beat carries, and the floor
//! stays.
//!
//! At a shutdown batches follow each other, with a *rest* after each: four times its wait if it
//! queued, and otherwise twice what it added. Core is *crowded* if a batch queues before three have
//! passed since the last one did, and until three have.

use std::time::Duration;

const FLOOR: u32 = 100;
/// A limit in lines is also one in bytes, at this rate for the floor.
const FLOOR_BYTES: usize = 32 * 1024;
const MOST_LINES: u32 = 4000;
pub(super) const MAX_BATCH_BYTES: usize = 768 * 1024;
const TARGET: Duration = Duration::from_millis(200);
/// A batch that adds this much is no burden to Core, so the limit may jump to it.
const CHEAP: Duration = Duration::from_millis(30);
/// A wait this short is noise, and no sign of a queue.
const JITTER: Duration = Duration::from_millis(10);
const CALM_BATCHES: u32 = 3;
const OVERRUNS_BEFORE_A_TEST: u32 = 3;
const LONGEST_REST: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct PaceSettings {
    pub interval: Duration,
    pub percent: u32,
    pub request_timeout: Duration,
}

/// How much a batch holds, or may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub lines: usize,
    pub bytes: usize,
}

pub struct Pacer {
    settings: PaceSettings,
    limit: u32,
    /// This and the next fall at once and rise slowly, so that a queue does not come to look normal.
    quickest_beat: Duration,
    quickest_line: Duration,
    /// What the last batch added, and whether it was full.
    last_batch: (Duration, bool),
    rest: Duration,
    is_crowded: bool,
    /// So many more batches must pass without a queue before the limit grows.
    calm_needed: u32,
    /// How many batches in a row have added half an interval, at the floor or below it.
    overruns: u32,
    /// What output has added to the beats of this interval, which ends at `window_end`.
    spent: Duration,
    window_end: Duration,
}

impl Pacer {
    pub fn new(settings: PaceSettings) -> Self {
        Self {
            settings,
            limit: FLOOR,
            quickest_beat: settings.request_timeout,
            quickest_line: settings.request_timeout,
            last_batch: (Duration::ZERO, false),
            rest: Duration::ZERO,
            is_crowded: false,
            calm_needed: 0,
            overruns: 0,
            spent: Duration::ZERO,
            window_end: Duration::ZERO,
        }
    }

    /// What the next beat may carry. `now` counts from any fixed moment. Without one, as at
    /// shutdown, the interval's share does not apply.
    pub fn plan(&mut self, now: Option<Duration>) -> Option<Size> {
        if now.is_none_or(|now| now >= self.window_end) {
            // It is a little short, so that every regular beat opens a window.
            self.window_end = now.unwrap_or_default() + self.settings.interval * 93 / 100;
            self.spent = Duration::ZERO;
        }
        (self.has_share_left() && self.overruns < OVERRUNS_BEFORE_A_TEST).then(|| self.limit())
    }

    pub fn limit(&self) -> Size {
        let lines = self.limit as usize;
        Size { lines, bytes: (FLOOR_BYTES * lines / FLOOR as usize).min(MAX_BATCH_BYTES) }
    }

    /// An interval's first batch may always go. Another must fit in the share if it costs as much as
    /// the last, and a backlog must wait until Core is calm.
    pub fn has_share_left(&self) -> bool {
        let (added, was_full) = self.last_batch;
        let must_wait = was_full && self.calm_needed > 0;
        self.spent.is_zero() || (self.spent + added <= self.share() && !must_wait)
    }

    /// How long to leave Core to others, where batches would otherwise follow each other at once.
    pub fn rest(&self) -> Duration {
        self.rest
    }

    pub fn is_crowded(&self) -> bool {
        self.is_crowded && self.calm_needed > 0
    }

    /// The beat with a shutdown's last states has arrived. If it queued, a fleet may be leaving.
    pub fn last_states_arrived(&mut self, took: Duration) {
        if took > self.quickest_beat * 5 / 4 + JITTER {
            self.shrink_to(FLOOR);
            self.note_queue(took - self.quickest_beat);
        }
    }

    fn note_queue(&mut self, waited: Duration) {
        self.rest = (waited * 4).min(LONGEST_REST);
        (self.is_crowded, self.calm_needed) = (self.calm_needed > 0, CALM_BATCHES);
    }

    pub fn empty_batch_arrived(&mut self, took: Duration) {
        self.rest = Duration::ZERO;
        if self.overruns < OVERRUNS_BEFORE_A_TEST {
            self.quickest_beat = took.min(self.quickest_beat + took / 32);
            self.shrink_to(self.limit * 3 / 4);
            self.overruns = 0;
        } else if took > self.quickest_beat + self.target() {
            (self.quickest_beat, self.overruns) = (took, 0);
        } else if self.overruns < OVERRUNS_BEFORE_A_TEST + 2 {
            // One quick beat may be luck, so the test is made again.
            self.overruns += 1;
        } else {
            (self.limit, self.overruns) = (self.limit.div_ceil(2), 0);
        }
    }

    /// A beat had no lines to carry. What took the limit below the floor may be long past by the
    /// time that some come.
    pub fn idle_beat_arrived(&mut self, took: Duration) {
        if self.limit < FLOOR && took < self.long_wait() {
            self.limit = (self.limit + self.limit.div_ceil(4)).min(FLOOR);
        }
    }

    /// `is_full` means that lines were left behind for lack of room.
    pub fn batch_arrived(&mut self, size: Size, is_full: bool, took: Duration) {
        // A long line counts as several.
        let lines = size.lines.max(size.bytes * FLOOR as usize / FLOOR_BYTES) as u32;
        self.quickest_beat = self.quickest_beat.min(took);
        let line = took / lines;
        self.quickest_line = line.min(self.quickest_line + line / 32);
        let unqueued = self.quickest_beat.max(self.quickest_line * lines);
        let (added, waited) = (took - self.quickest_beat, took.saturating_sub(unqueued));
        // It is never zero after a batch, which is how the first of an interval is told.
        self.spent += added.max(Duration::from_nanos(1));
        self.last_batch = (added, is_full);
        let is_as_usual = waited <= unqueued / 4 + JITTER;
        let is_overrun = self.limit <= FLOOR && is_as_usual && added > self.half_an_interval();
        self.overruns = if is_overrun { self.overruns + 1 } else { 0 };

        let is_below_floor = self.limit < FLOOR;
        let has_queued = if is_below_floor { waited > self.long_wait() } else { !is_as_usual };
        // A worker that never rested would never queue, and would keep all others waiting.
        self.rest = added.min(TARGET) * 2;
        if has_queued {
            self.note_queue(waited);
        }
        if has_queued && is_below_floor {
            self.limit = self.limit.div_ceil(2);
        } else if has_queued || (added > self.target() && !is_below_floor) {
            self.shrink_to(self.limit / 2);
            self.calm_needed = CALM_BATCHES;
        } else if self.calm_needed > 0 {
            self.calm_needed -= 1;
        } else if is_full {
            self.grow(lines, unqueued);
        } else {
            self.shrink_to(self.limit * 3 / 4);
        }
    }

    pub fn batch_failed(&mut self, took: Duration) {
        self.spent += took.max(self.target());
        self.last_batch = (self.target(), true);
        if took > self.long_wait() {
            (self.limit, self.calm_needed) = (self.limit.min(FLOOR).div_ceil(16), CALM_BATCHES);
        } else {
            self.shrink_to(self.limit / 2);
        }
    }

    /// A beat with so many `lines` takes `unqueued` when it has Core to itself.
    fn grow(&mut self, lines: u32, unqueued: Duration) {
        // Some of the beat's time counts as the lines', in case the quickest beat was no faster.
        let cost = (unqueued - self.quickest_beat).max(unqueued / 16).as_nanos().max(1);
        let lines_in = |time: Duration| {
            (u128::from(lines) * time.as_nanos() / cost).min(MOST_LINES.into()) as u32
        };
        let by_a_quarter = self.limit + self.limit.div_ceil(4);
        let grown = if self.limit < FLOOR {
            by_a_quarter.min(lines_in(self.half_an_interval() * 9 / 10)).min(FLOOR)
        } else {
            by_a_quarter.max(lines_in(CHEAP)).min(lines_in(self.target() * 9 / 10))
        };
        self.limit = self.limit.max(grown);
    }

    /// It never takes the limit below the floor, nor raises one that is.
    fn shrink_to(&mut self, lines: u32) {
        self.limit = lines.max(self.limit.min(FLOOR));
    }

    fn long_wait(&self) -> Duration {
        self.settings.request_timeout / 4
    }

    /// It is less if the timeout is shorter than the interval.
    fn half_an_interval(&self) -> Duration {
        self.settings.interval.min(self.settings.request_timeout) / 2
    }

    /// What output may add to the beats of one interval.
    fn share(&self) -> Duration {
        self.settings.interval * self.settings.percent / 100
    }

    /// What output may add to one beat, which must also stay well short of timing out.
    fn target(&self) -> Duration {
        let spare = self.settings.request_timeout.saturating_sub(self.quickest_beat);
        (TARGET * self.settings.percent.max(20) / 20).min(self.share()).min(spare / 2)
    }
}
