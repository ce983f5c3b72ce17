//! What the next beat carries: new lines at the pacer's rate, or, after a failure, the beats that
//! find its cause. Like the pacer, this has no clock and no I/O.
//!
//! A batch that fails is followed by a beat without output. If that succeeds, the batch is to
//! blame, and is sent again in halves. That finds a limit on size, or one line that is refused.

use std::time::Duration;

use super::pace::{MAX_BATCH_BYTES, PaceSettings, Pacer, Size};

/// How often a line must fail alone before it is given up, on a link that is otherwise sound.
const STRIKES: u32 = 4;
const MOST_DOUBT: u32 = 256;
/// Doubt adds a strike for every so many points, and each good beat takes one point away.
const DOUBT_PER_STRIKE: u32 = 16;

/// What the next beat carries. Of either kind of lines the first always goes, whatever its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchPlan {
    NoOutput,
    NewLines(Size),
    /// So much from the front of the last batch that failed.
    FailedLines(Size),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Delivered,
    /// It failed in a way that one line can cause.
    Refused,
    /// It failed in a way that says nothing about its lines, though its size may matter.
    Unavailable,
}

/// What a beat carried, and what became of it.
#[derive(Clone, Copy, Debug)]
pub struct SentBatch {
    pub size: Size,
    /// Lines were left behind for lack of room.
    pub is_full: bool,
    pub took: Duration,
    pub delivery: Delivery,
}

/// What is now known of the last batch that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    None,
    /// Beats without it succeed.
    Blamed,
    /// It is one line, which will never arrive.
    GiveUp,
}

/// A size that failed, and that no batch has reached since.
#[derive(Clone, Copy)]
struct Ceiling {
    refused_bytes: usize,
    allowed_bytes: usize,
    /// One failure may be chance, so it holds back only the lines that failed.
    is_confirmed: bool,
}

/// The search for whatever made a batch fail.
#[derive(Clone, Copy, Default)]
struct Search {
    /// So many of its lines have not arrived yet.
    lines: usize,
    /// How often the first of them has failed alone.
    strikes: u32,
}

pub struct Planner {
    pub pacer: Pacer,
    /// So many beats must succeed without output before the next one carries any.
    beats_without_output: u32,
    /// The batch that those beats are putting to the test.
    failed: Option<SentBatch>,
    search: Option<Search>,
    ceiling: Option<Ceiling>,
    /// It grows with each failure that no line caused, since chance then explains more.
    doubt: u32,
    /// The last plan allowed output, so an empty batch means that there was none.
    is_output_allowed: bool,
}

impl Planner {
    /// The first beat has no output, so that the pacer learns how long a beat takes.
    pub fn new(settings: PaceSettings) -> Self {
        let pacer = Pacer::new(settings);
        Self {
            pacer,
            beats_without_output: 1,
            failed: None,
            search: None,
            ceiling: None,
            doubt: 0,
            is_output_allowed: false,
        }
    }

    /// `now` is as for `Pacer::plan`.
    pub fn plan(&mut self, now: Option<Duration>) -> BatchPlan {
        let allowance = self.pacer.plan(now).filter(|_| self.beats_without_output == 0);
        self.is_output_allowed = allowance.is_some();
        let Some(mut size) = allowance else { return BatchPlan::NoOutput };
        if let Some(ceiling) = self.ceiling.filter(|it| it.is_confirmed || self.search.is_some()) {
            size.bytes = size.bytes.min(ceiling.allowed_bytes);
        }
        if self.search.is_some() { BatchPlan::FailedLines(size) } else { BatchPlan::NewLines(size) }
    }

    /// Whether a beat is due at once, to fetch the commands that a failed batch has held up.
    pub fn needs_beat_without_output(&self) -> bool {
        self.failed.is_some()
    }

    /// The lines that failed are gone from the buffer, so there is nothing left to search.
    pub fn abandon_search(&mut self) {
        (self.failed, self.search) = (None, None);
    }

    pub fn record(&mut self, batch: SentBatch) -> Verdict {
        match (batch.size.lines, batch.delivery) {
            (0, Delivery::Delivered) => return self.empty_batch_arrived(batch.took),
            (0, _) => self.empty_batch_failed(batch.delivery),
            (_, Delivery::Delivered) => self.batch_arrived(batch),
            (_, _) => self.batch_failed(batch),
        }
        Verdict::None
    }

    fn empty_batch_arrived(&mut self, took: Duration) -> Verdict {
        if self.is_output_allowed {
            self.pacer.idle_beat_arrived(took);
        }
        self.pacer.empty_batch_arrived(took);
        self.doubt = self.doubt.saturating_sub(1);
        self.beats_without_output = self.beats_without_output.saturating_sub(1);
        if self.beats_without_output == 0
            && let Some(batch) = self.failed.take()
        {
            return self.blame(batch);
        }
        Verdict::None
    }

    fn empty_batch_failed(&mut self, delivery: Delivery) {
        let is_new_trouble = self.beats_without_output == 0 || self.failed.is_some();
        if delivery == Delivery::Refused && is_new_trouble {
            self.doubt_more();
        }
        self.abandon_search();
        self.beats_without_output = 1;
    }

    fn batch_failed(&mut self, batch: SentBatch) {
        // A search halves its own batches, and says nothing new about Core's pace.
        if self.search.is_none() {
            self.pacer.batch_failed(batch.took);
        }
        self.failed = Some(batch);
        // There are two, so that a balancer which fails every second request cannot frame a line.
        self.beats_without_output = if self.strikes() > 0 { 2 } else { 1 };
    }

    fn blame(&mut self, batch: SentBatch) -> Verdict {
        let Size { lines, bytes } = batch.size;
        let strikes = self.strikes() + u32::from(lines == 1 && batch.delivery == Delivery::Refused);
        if strikes >= STRIKES + self.doubt / DOUBT_PER_STRIKE {
            (self.search, self.ceiling) = (None, None);
            return Verdict::GiveUp;
        }
        self.search = Some(Search { lines, strikes });
        let is_confirmed = self.ceiling.is_some();
        self.ceiling =
            Some(Ceiling { refused_bytes: bytes, allowed_bytes: bytes / 2, is_confirmed });
        Verdict::Blamed
    }

    fn batch_arrived(&mut self, batch: SentBatch) {
        // A line that had failed alone has arrived after all.
        if self.strikes() > 0 {
            self.doubt_more();
        }
        self.doubt = self.doubt.saturating_sub(1);
        if self.ceiling.is_some_and(|ceiling| batch.size.bytes >= ceiling.refused_bytes) {
            self.ceiling = None;
        }
        // The ceiling rises, so that a limit which has been lifted is found out.
        if let Some(Ceiling { allowed_bytes, .. }) = &mut self.ceiling
            && batch.is_full
            && self.search.is_none()
        {
            *allowed_bytes = (*allowed_bytes + *allowed_bytes / 8 + 1024).min(MAX_BATCH_BYTES);
        }
        let lines = self.search.map_or(0, |search| search.lines.saturating_sub(batch.size.lines));
        self.search = (lines > 0).then_some(Search { lines, strikes: 0 });
        self.pacer.batch_arrived(batch.size, batch.is_full, batch.took);
    }

    fn doubt_more(&mut self) {
        self.doubt = (self.doubt + 3 * DOUBT_PER_STRIKE).min(MOST_DOUBT);
    }

    fn strikes(&self) -> u32 {
        self.search.unwrap_or_default().strikes
    }
}
