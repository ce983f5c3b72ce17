//! Runs the planner against simulated thin links, refusals, outages and a Core with one writer.
//!
//! Every run is seeded, so the bounds can lie close to what the rule achieves. A change of the rule
//! is meant to move them.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::pace::{PaceSettings, Size};
use super::planner::{BatchPlan, Delivery, Planner, SentBatch, Verdict};

/// Every simulated line has this size.
const LINE_BYTES: usize = 255;
/// A beat that is due at once begins so many seconds after the one before it began.
const EXTRA_BEAT_DELAY: f64 = 0.205;

/// The workers, their link and their Core. Times are in seconds.
#[derive(Clone, Debug)]
struct World {
    seed: u64,
    workers: usize,
    interval: f64,
    timeout: f64,
    percent: u32,
    prompt_reports: bool,
    bytes_a_second: f64,
    latency: f64,
    /// From `slowdown_from` on, every beat takes this much longer.
    slowdown: f64,
    slowdown_from: f64,
    /// Any beat takes up to this much longer, at random.
    unevenness: f64,
    /// Core's one writer takes this long for a line, and seven times as long for the beat itself.
    seconds_a_row: f64,
    body_limit: usize,
    /// Each worker has this many lines to send, from the start.
    lines: usize,
    /// A beat that carries a line with one of these numbers fails.
    refused_lines: Vec<usize>,
    /// Such a beat times out, instead of being answered.
    refusals_hang: bool,
    /// The chance that any beat fails.
    flakiness: f64,
    outage: Range<f64>,
    duration: f64,
}

impl Default for World {
    fn default() -> Self {
        Self {
            seed: 0,
            workers: 1,
            interval: 5.0,
            timeout: 5.0,
            percent: 20,
            prompt_reports: false,
            bytes_a_second: 1e9,
            latency: 0.001,
            slowdown: 0.0,
            slowdown_from: 0.0,
            unevenness: 0.0,
            seconds_a_row: 0.0,
            body_limit: usize::MAX,
            lines: 1_000_000,
            refused_lines: Vec::new(),
            refusals_hang: false,
            flakiness: 0.0,
            outage: 0.0..0.0,
            duration: 600.0,
        }
    }
}

struct Beat {
    at: f64,
    result: SentBatch,
}

struct Worker {
    planner: Planner,
    due: f64,
    /// The lines that Core lacks are these, and all from `next` on.
    unconfirmed: VecDeque<usize>,
    next: usize,
    suspects: usize,
    beats: Vec<Beat>,
    given_up: Vec<usize>,
}

impl Worker {
    /// Returns how many lines the plan allows, and whether that leaves some behind.
    fn batch(&mut self, world: &World, plan: BatchPlan) -> (usize, bool) {
        let (size, available) = match plan {
            BatchPlan::NoOutput => return (0, false),
            BatchPlan::NewLines(size) => (size, self.unconfirmed.len() + world.lines - self.next),
            BatchPlan::FailedLines(size) => (size, self.suspects),
        };
        let lines = (size.bytes / LINE_BYTES).min(size.lines).max(1).min(available);
        while self.unconfirmed.len() < lines {
            self.unconfirmed.push_back(self.next);
            self.next += 1;
        }
        (lines, lines < available)
    }

    fn delivered(&self) -> usize {
        self.next - self.unconfirmed.len() - self.given_up.len()
    }

    fn failed_beats(&self) -> usize {
        self.beats.iter().filter(|beat| beat.result.delivery != Delivery::Delivered).count()
    }

    fn batch_sizes(&self) -> Vec<usize> {
        self.beats.iter().map(|beat| beat.result.size.lines).collect()
    }
}

impl World {
    fn run(&self) -> Vec<Worker> {
        println!("{self:?}");
        let mut random = fastrand::Rng::with_seed(self.seed);
        let settings = PaceSettings {
            interval: Duration::from_secs_f64(self.interval),
            percent: self.percent,
            request_timeout: Duration::from_secs_f64(self.timeout),
        };
        let worker = |_| Worker {
            planner: Planner::new(settings),
            due: random.f64() * self.interval,
            unconfirmed: VecDeque::new(),
            next: 0,
            suspects: 0,
            beats: Vec::new(),
            given_up: Vec::new(),
        };
        let mut fleet: Vec<_> = (0..self.workers).map(worker).collect();
        let mut writer_free_at = 0.0;
        while let Some(worker) = fleet.iter_mut().min_by(|a, b| a.due.total_cmp(&b.due))
            && worker.due < self.duration
        {
            self.beat(worker, &mut writer_free_at, &mut random);
        }
        fleet
    }

    fn beat(&self, worker: &mut Worker, writer_free_at: &mut f64, random: &mut fastrand::Rng) {
        let at = worker.due;
        let plan = worker.planner.plan(Some(Duration::from_secs_f64(at)));
        let (lines, is_full) = worker.batch(self, plan);
        let bytes = lines * LINE_BYTES;
        let slowdown = if at >= self.slowdown_from { self.slowdown } else { 0.0 };
        let network_time = self.latency * (1.0 + random.f64() / 4.0)
            + slowdown
            + self.unevenness * random.f64()
            + bytes as f64 / self.bytes_a_second;
        let has_refused_line =
            worker.unconfirmed.iter().take(lines).any(|line| self.refused_lines.contains(line));
        let (delivery, took) = if self.outage.contains(&at) {
            (Delivery::Unavailable, self.latency)
        } else if has_refused_line && self.refusals_hang {
            (Delivery::Refused, self.timeout)
        } else if has_refused_line || bytes > self.body_limit || random.f64() < self.flakiness {
            (Delivery::Refused, network_time.min(self.timeout))
        } else {
            // The writer's queue is in the order in which beats began.
            let wait = (*writer_free_at - at).max(0.0);
            let work = (7 + lines) as f64 * self.seconds_a_row;
            if wait < self.timeout {
                *writer_free_at = at + wait + work;
            }
            let took = network_time + wait + work;
            (
                if took < self.timeout { Delivery::Delivered } else { Delivery::Refused },
                took.min(self.timeout),
            )
        };
        if delivery == Delivery::Delivered {
            worker.unconfirmed.drain(..lines);
            worker.suspects = worker.suspects.saturating_sub(lines);
        } else if lines > 0 {
            worker.suspects = lines;
        }
        let result = SentBatch {
            size: Size { lines, bytes },
            is_full,
            took: Duration::from_secs_f64(took),
            delivery,
        };
        if worker.planner.record(result) == Verdict::GiveUp {
            assert_eq!(worker.suspects, 1);
            worker.given_up.extend(worker.unconfirmed.pop_front());
        }
        let has_more = delivery == Delivery::Delivered && worker.delivered() < self.lines;
        let is_urgent = worker.planner.needs_beat_without_output()
            || (self.prompt_reports && has_more && worker.planner.pacer.has_share_left());
        worker.due = at + took.max(if is_urgent { EXTRA_BEAT_DELAY } else { 0.98 * self.interval });
        worker.beats.push(Beat { at, result });
    }

    fn random(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut one_of = |choices: &[f64]| choices[random.usize(..choices.len())];
        let outage = one_of(&[0.0, 7.0, 31.0]);
        Self {
            seed,
            workers: one_of(&[1.0, 1.0, 3.0, 24.0]) as usize,
            interval: one_of(&[1.0, 5.0, 5.0, 30.0]),
            percent: one_of(&[1.0, 20.0, 20.0, 100.0]) as u32,
            prompt_reports: one_of(&[0.0, 0.0, 1.0]) > 0.0,
            bytes_a_second: one_of(&[4e3, 32e3, 1e6, 1e9]),
            latency: one_of(&[0.001, 0.1, 0.4]),
            seconds_a_row: one_of(&[0.0, 0.00006, 0.00017]),
            body_limit: one_of(&[8e3, 64e3, 1e9, 1e9]) as usize,
            refused_lines: (0..one_of(&[0.0, 1.0, 3.0]) as usize)
                .map(|nth| 17 + 40 * nth)
                .collect(),
            refusals_hang: one_of(&[0.0, 1.0]) > 0.0,
            flakiness: one_of(&[0.0, 0.0, 0.02, 0.3]),
            outage: outage..outage * 3.0,
            duration: 300.0,
            ..Self::default()
        }
    }
}

#[test]
fn in_any_world_output_costs_a_command_one_beat_at_most_and_no_innocent_line_is_given_up() {
    let (mut failed_with_output, mut given_up) = (0, 0);
    for world in (0..400).map(World::random) {
        for worker in world.run() {
            for (beat, next) in worker.beats.iter().zip(&worker.beats[1..]) {
                let has_failed = beat.result.delivery != Delivery::Delivered;
                assert!(!has_failed || next.result.size.lines == 0, "output followed a failure");
                if has_failed && beat.result.size.lines > 0 {
                    let pause = next.at - beat.at - beat.result.took.as_secs_f64();
                    assert!(pause <= EXTRA_BEAT_DELAY + 1e-6, "the next beat waited {pause} s");
                    failed_with_output += 1;
                }
            }
            assert!(worker.given_up.iter().all(|line| world.refused_lines.contains(line)));
            given_up += worker.given_up.len();
        }
    }
    assert!(
        failed_with_output > 1000 && given_up > 100,
        "little was tested: {failed_with_output}, {given_up}"
    );
}

#[test]
fn lines_that_are_always_refused_cost_only_themselves() {
    for (refusals_hang, lines, most_failures, seconds) in [
        (false, 40, 33, 200.0),
        (true, 40, 33, 350.0),
        (false, 20_000, 45, 300.0),
        (true, 20_000, 45, 700.0),
    ] {
        let refused_lines = vec![0, 17, 18, lines - 1];
        let world =
            World { refused_lines, refusals_hang, lines, duration: seconds, ..World::default() };
        let worker = &world.run()[0];
        assert_eq!((&worker.given_up, worker.delivered()), (&world.refused_lines, lines - 4));
        assert!(worker.failed_beats() <= most_failures, "{} beats failed", worker.failed_beats());
    }
}

/// How many lines each beat of one worker carries in this world.
fn sizes(world: World) -> Vec<usize> {
    World { duration: 400.0, ..world }.run()[0].batch_sizes()
}

#[test]
fn an_idle_core_gets_ten_thousand_lines_in_five_beats_and_little_later_from_afar() {
    for (latency, beats) in [(0.001, 5), (0.1, 6)] {
        let sizes = sizes(World { latency, ..World::default() });
        assert_eq!(sizes[..2], [0, 100]);
        assert!(sizes[1..=beats].iter().sum::<usize>() >= 10_000, "{sizes:?}");
        assert_eq!(sizes.iter().max(), Some(&(768 * 1024 / LINE_BYTES)));
    }
}

#[test]
fn a_batch_grows_by_a_quarter_until_it_adds_nine_tenths_of_the_target() {
    for (percent, target) in [(1, 0.05), (20, 0.2), (40, 0.4)] {
        let sizes = sizes(World { percent, seconds_a_row: 0.00015, ..World::default() });
        assert_eq!(sizes[..4], [0, 100, 199, 249]);
        let added = *sizes.iter().max().unwrap() as f64 * 0.00015;
        assert!((0.88..0.92).contains(&(added / target)), "{sizes:?}");
    }
}

#[test]
fn extra_beats_use_the_share_and_no_more() {
    for percent in [5, 20, 50] {
        let world = World {
            percent,
            prompt_reports: true,
            lines: usize::MAX / 2,
            seconds_a_row: 0.00015,
            ..World::default()
        };
        let added = world.run()[0].delivered() as f64 * world.seconds_a_row;
        let used = added / (world.duration * f64::from(percent) / 100.0);
        assert!((0.65..1.0).contains(&used), "{used} of the share was used");
    }
}

#[test]
fn slow_replies_alone_never_take_a_batch_below_the_floor() {
    let uneven = World { latency: 0.05, unevenness: 1.15, ..World::default() };
    let slowed = World { slowdown: 3.0, slowdown_from: 50.0, ..World::default() };
    for world in [uneven.clone(), World { interval: 1.0, ..uneven }, slowed] {
        let sizes = sizes(world);
        assert!(sizes.iter().all(|&size| size == 0 || size >= 100), "{sizes:?}");
        assert!(sizes.iter().filter(|&&size| size == 0).count() < sizes.len() / 10, "{sizes:?}");
        assert_eq!(sizes.last(), Some(&100));
    }
}

#[test]
fn a_link_that_is_too_thin_for_the_floor_gets_half_an_interval() {
    for (bytes_a_second, interval) in [(4e3, 5.0), (8e3, 5.0), (16e3, 1.0)] {
        let sizes = sizes(World { bytes_a_second, interval, ..World::default() });
        for size in &sizes[20..] {
            let part = (size * LINE_BYTES) as f64 / bytes_a_second / interval;
            assert!((0.25..0.5).contains(&part), "{sizes:?}");
        }
    }
}

#[test]
fn a_worker_that_has_been_quiet_starts_again_from_the_floor() {
    let worker = &mut World { lines: 20_000, ..World::default() }.run()[0];
    assert!(worker.batch_sizes().iter().any(|&size| size > 3000));
    assert_eq!(
        worker.planner.plan(None),
        BatchPlan::NewLines(Size { lines: 100, bytes: 32 * 1024 })
    );
}

#[test]
fn a_worker_that_is_quiet_after_an_overload_gets_the_floor_back() {
    let world =
        World { lines: 10, refused_lines: vec![0], refusals_hang: true, ..World::default() };
    let plan = world.run()[0].planner.plan(None);
    assert!(matches!(plan, BatchPlan::NewLines(Size { lines: 100, .. })), "{plan:?}");
}

#[test]
fn a_limit_on_size_is_learnt_and_seldom_tried() {
    let worker = &World { body_limit: 64_000, ..World::default() }.run()[0];
    assert!((17..=20).contains(&worker.failed_beats()), "{} beats failed", worker.failed_beats());
    assert!(worker.delivered() * LINE_BYTES > 4_000_000, "{} lines", worker.delivered());
}
