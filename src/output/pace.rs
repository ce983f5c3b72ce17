//! How much output a beat may carry, and which line is to blame when beats fail. The rule has no
//! clock and no I/O: it is told the time, and what became of each beat.

use std::time::Duration;

pub(super) const MAX_BATCH_BYTES: usize = 768 * 1024;
const FIRST_BATCH_BYTES: usize = 64 * 1024;
/// The first batch is smaller in proportion when a beat may add less than this.
const FIRST_NEEDS: Duration = Duration::from_millis(200);
/// A batch grows by what Core takes in this long, so that a fleet's plan rises gently.
const STEP: Duration = Duration::from_millis(30);
const FASTEST_GROWTH: f64 = 16.0;
/// The most that one beat may add, since Core's operators wait meanwhile. A share above the
/// default raises it in proportion.
const BEAT_SHARE: Duration = Duration::from_millis(500);
/// How often a line must fail alone before it is given up, on a link that is otherwise sound.
const STRIKES: u32 = 4;
const MOST_DOUBT: u32 = 256;
/// Doubt adds a strike for every so many points, and each good beat takes one point away.
const DOUBT_PER_STRIKE: u32 = 16;

#[derive(Clone, Copy)]
pub struct PaceSettings {
    pub interval: Duration,
    pub percent: u32,
    pub request_timeout: Duration,
}

/// What the next beat carries. Of either kind of lines the first always goes, whatever its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchPlan {
    NoOutput,
    /// So many bytes of any lines.
    NewLines(usize),
    /// So many bytes from the front of the last batch that failed.
    FailedLines(usize),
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
pub struct BeatResult {
    pub bytes: usize,
    pub lines: usize,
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
    refused: usize,
    bytes: usize,
    /// One failure may be chance, so it holds back only the suspects.
    is_confirmed: bool,
}

/// The hunt for whatever made a batch fail.
#[derive(Clone, Copy, Default)]
struct Search {
    lines: usize,
    strikes: u32,
}

pub struct Pacer {
    settings: PaceSettings,
    limit: usize,
    /// The times of the last two beats without output, or of any faster beat since.
    bare_times: [Duration; 2],
    /// The time of a beat on a good day. It falls at once, and rises slowly with bare beats.
    usual: Duration,
    window_end: Duration,
    spent: Duration,
    has_overrun: bool,
    /// So many beats must succeed without output before the next one carries any.
    bare_owed: u32,
    /// The batch that those beats are putting to the test.
    accused: Option<BeatResult>,
    search: Option<Search>,
    ceiling: Option<Ceiling>,
    /// Grows with each failure that no line caused, since chance then explains more.
    doubt: u32,
}

impl Pacer {
    pub fn new(settings: PaceSettings) -> Self {
        let mut pacer = Self {
            settings,
            limit: 0,
            bare_times: [Duration::MAX; 2],
            usual: Duration::MAX,
            window_end: Duration::ZERO,
            spent: Duration::ZERO,
            has_overrun: false,
            bare_owed: 1,
            accused: None,
            search: None,
            ceiling: None,
            doubt: 0,
        };
        pacer.limit = pacer.first();
        pacer
    }

    /// `now` counts from any fixed moment. Without one, as at shutdown, the share does not apply.
    pub fn plan(&mut self, now: Option<Duration>) -> BatchPlan {
        if now.is_none_or(|now| now >= self.window_end) {
            // A little short, so that every ordinary beat opens a window.
            self.window_end = now.unwrap_or_default() + self.settings.interval * 19 / 20;
            self.spent = Duration::ZERO;
        }
        if self.bare_owed > 0 || !self.has_share_left() {
            return BatchPlan::NoOutput;
        }
        let left = self.share().saturating_sub(self.spent);
        let paced = scale(self.limit, left.div_duration_f64(self.target()).min(1.0));
        let ceiling = self.ceiling.filter(|ceiling| ceiling.is_confirmed || self.search.is_some());
        let bytes = ceiling.map_or(paced, |ceiling| paced.min(ceiling.bytes));
        if self.search.is_some() {
            BatchPlan::FailedLines(bytes)
        } else {
            BatchPlan::NewLines(bytes)
        }
    }

    /// Whether enough of this interval's share is left to be worth a beat.
    pub fn has_share_left(&self) -> bool {
        self.spent + self.target() / 4 <= self.share()
    }

    /// Whether a beat is due at once, to fetch the commands that a failed batch has held up.
    pub fn needs_beat_without_output(&self) -> bool {
        self.accused.is_some()
    }

    pub fn settle(&mut self, result: BeatResult) -> Verdict {
        match (result.lines, result.delivery) {
            (0, Delivery::Delivered) => return self.bare_arrived(result.took),
            (0, _) => self.bare_failed(result.delivery),
            (_, Delivery::Delivered) => self.batch_arrived(result),
            (_, _) => self.batch_failed(result),
        }
        Verdict::None
    }

    fn bare_arrived(&mut self, took: Duration) -> Verdict {
        self.bare_times = [self.bare_times[1], took];
        self.usual = took.min(self.usual.saturating_add(took / 32));
        self.doubt = self.doubt.saturating_sub(1);
        self.bare_owed = self.bare_owed.saturating_sub(1);
        // A limit that is not in use goes stale, and a whole fleet may wake at once.
        self.limit = self.limit.min(self.first().max(self.limit / 4 * 3));
        match self.accused.take_if(|_| self.bare_owed == 0) {
            Some(batch) => self.blame(batch),
            None => Verdict::None,
        }
    }

    fn bare_failed(&mut self, delivery: Delivery) {
        if delivery == Delivery::Refused && (self.bare_owed == 0 || self.accused.is_some()) {
            self.doubt_more();
        }
        (self.accused, self.search, self.bare_owed) = (None, None, 1);
    }

    fn batch_failed(&mut self, batch: BeatResult) {
        self.spent += batch.took.max(self.target());
        self.accused = Some(batch);
        // Two, so that a balancer which fails every second request cannot frame a line.
        self.bare_owed = if self.strikes() > 0 { 2 } else { 1 };
    }

    fn blame(&mut self, batch: BeatResult) -> Verdict {
        let strikes =
            self.strikes() + u32::from(batch.lines == 1 && batch.delivery == Delivery::Refused);
        if strikes >= STRIKES + self.doubt / DOUBT_PER_STRIKE {
            (self.search, self.ceiling) = (None, None);
            return Verdict::GiveUp;
        }
        self.search = Some(Search { lines: batch.lines, strikes });
        self.ceiling = Some(Ceiling {
            refused: batch.bytes,
            bytes: batch.bytes / 2,
            is_confirmed: self.ceiling.is_some(),
        });
        Verdict::Blamed
    }

    fn batch_arrived(&mut self, batch: BeatResult) {
        if self.strikes() > 0 {
            self.doubt_more();
        }
        self.doubt = self.doubt.saturating_sub(1);
        self.ceiling.take_if(|ceiling| batch.bytes >= ceiling.refused);
        if let Some(ceiling) = &mut self.ceiling
            && batch.is_full
            && self.search.is_none()
        {
            ceiling.bytes = (ceiling.bytes + ceiling.bytes / 8 + 1024).min(MAX_BATCH_BYTES);
        }
        let lines = self.search.map_or(0, |search| search.lines.saturating_sub(batch.lines));
        self.search = (lines > 0).then_some(Search { lines, strikes: 0 });
        self.resize(batch);
    }

    fn resize(&mut self, batch: BeatResult) {
        self.bare_times = self.bare_times.map(|time| time.min(batch.took));
        self.usual = self.usual.min(batch.took);
        let added = batch.took - self.baseline();
        self.spent += added;
        let to_fit = 0.9 * self.target().div_duration_f64(added);
        let has_overrun = added > self.target();
        if has_overrun {
            self.limit = self.limit.min(scale(batch.bytes, to_fit.min(0.5)));
            // If cutting did not help, Core itself may have slowed down. A bare beat tells.
            self.bare_owed = u32::from(self.has_overrun);
        } else if batch.is_full {
            // The baseline may hold a queue of the fleet's own making, which must not keep growing.
            let most = if batch.took - self.usual > self.target() {
                self.first()
            } else {
                MAX_BATCH_BYTES
            };
            // A little of the reply's time counts as added, in case the baseline is too high.
            let growth = 1.0 + STEP.div_duration_f64(added.max(batch.took / 8));
            let grown = scale(batch.bytes, growth.min(to_fit).min(FASTEST_GROWTH));
            self.limit = self.limit.max(grown).min(most);
        }
        self.has_overrun = has_overrun;
    }

    fn doubt_more(&mut self) {
        self.doubt = (self.doubt + 3 * DOUBT_PER_STRIKE).min(MOST_DOUBT);
    }

    fn strikes(&self) -> u32 {
        self.search.unwrap_or_default().strikes
    }

    fn baseline(&self) -> Duration {
        self.bare_times[0].min(self.bare_times[1])
    }

    /// What output may add to the beats of one interval.
    fn share(&self) -> Duration {
        self.settings.interval * self.settings.percent / 100
    }

    fn beat_share(&self) -> Duration {
        self.share().min(BEAT_SHARE * self.settings.percent.max(20) / 20)
    }

    /// What output may add to one beat, which must also stay well short of timing out.
    fn target(&self) -> Duration {
        let spare = self.settings.request_timeout.saturating_sub(self.baseline());
        self.beat_share().min(spare / 2).max(Duration::from_millis(1))
    }

    fn first(&self) -> usize {
        scale(FIRST_BATCH_BYTES, self.beat_share().div_duration_f64(FIRST_NEEDS).min(1.0))
    }
}

fn scale(bytes: usize, factor: f64) -> usize {
    (bytes as f64 * factor) as usize
}
