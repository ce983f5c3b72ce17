//! Runs the pacer against simulated thin links, fleets, refusals, outages and a Core with one writer.
//!
//! Every run is seeded, so the bounds can lie close to what the rule achieves. A change of the rule
//! is meant to move them.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::pace::{BatchPlan, BeatResult, Delivery, PaceSettings, Pacer, Verdict};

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
    result: BeatResult,
}

struct Worker {
    pacer: Pacer,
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
        let (bytes, available) = match plan {
            BatchPlan::NoOutput => return (0, false),
            BatchPlan::NewLines(bytes) => (bytes, self.unconfirmed.len() + world.lines - self.next),
            BatchPlan::FailedLines(bytes) => (bytes, self.suspects),
        };
        let lines = (bytes / LINE_BYTES).max(1).min(available);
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
        self.beats.iter().map(|beat| beat.result.bytes).collect()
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
            pacer: Pacer::new(settings),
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
        let plan = worker.pacer.plan(Some(Duration::from_secs_f64(at)));
        let (lines, is_full) = worker.batch(self, plan);
        let bytes = lines * LINE_BYTES;
        let slowdown = if at >= self.slowdown_from { self.slowdown } else { 0.0 };
        let network_time = self.latency * (1.0 + random.f64() / 4.0)
            + slowdown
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
        let result =
            BeatResult { bytes, lines, is_full, took: Duration::from_secs_f64(took), delivery };
        if worker.pacer.settle(result) == Verdict::GiveUp {
            assert_eq!(worker.suspects, 1);
            worker.given_up.extend(worker.unconfirmed.pop_front());
        }
        let has_more = delivery == Delivery::Delivered && worker.delivered() < self.lines;
        let is_urgent = worker.pacer.needs_beat_without_output()
            || (self.prompt_reports && has_more && worker.pacer.has_share_left());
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
                assert!(!has_failed || next.result.lines == 0, "output followed a failure");
                if has_failed && beat.result.lines > 0 {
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
    for (refusals_hang, lines, failures, seconds) in [
        (false, 40, 29..=33, 200.0),
        (true, 40, 29..=33, 350.0),
        (false, 20_000, 41..=45, 300.0),
        (true, 20_000, 41..=45, 500.0),
    ] {
        let refused_lines = vec![0, 17, 18, lines - 1];
        let world =
            World { refused_lines, refusals_hang, lines, duration: seconds, ..World::default() };
        let worker = &world.run()[0];
        assert_eq!((&worker.given_up, worker.delivered()), (&world.refused_lines, lines - 4));
        assert!(
            failures.contains(&worker.failed_beats()),
            "{} beats failed",
            worker.failed_beats()
        );
    }
}

#[test]
fn a_fast_core_gets_64_kib_first_and_is_soon_used_in_full_even_from_afar() {
    for (latency, first_full_beat) in [(0.001, 2), (0.1, 4)] {
        let world = World { latency, interval: 1.0, duration: 100.0, ..World::default() };
        let sizes = world.run()[0].batch_sizes();
        assert_eq!(sizes[..2], [0, in_whole_lines(64 * 1024)]);
        let full = in_whole_lines(768 * 1024);
        assert!(sizes[first_full_beat - 1] < full, "it grew too fast: {sizes:?}");
        assert!(sizes[first_full_beat..].iter().all(|&size| size == full), "{sizes:?}");
    }
}

#[test]
fn a_slow_link_or_core_is_used_up_to_the_share_and_no_further() {
    // Each row has the percentage, the seconds that output may add to one beat, and the part of the
    // share that is used without extra beats and with them.
    let expectations = [
        (1, 0.05, 0.77..0.92, 0.77..0.92),
        (5, 0.25, 0.87..0.92, 0.87..0.92),
        (20, 0.5, 0.43..0.46, 0.80..0.86),
        (100, 2.5, 0.43..0.46, 0.56..0.65),
    ];
    for (percent, beat_share, used_without_extra_beats, used_with_them) in expectations {
        for (prompt_reports, bytes_a_second, seconds_a_row) in
            [(false, 32e3, 0.0), (true, 32e3, 0.0), (true, 1e9, 0.001)]
        {
            let world = World {
                percent,
                prompt_reports,
                bytes_a_second,
                seconds_a_row,
                ..World::default()
            };
            let worker = &world.run()[0];
            let seconds_a_line = LINE_BYTES as f64 / bytes_a_second + seconds_a_row;
            // The first batch is left out, because its size is a guess.
            let added: Vec<f64> = worker.beats[2..]
                .iter()
                .map(|beat| beat.result.lines as f64 * seconds_a_line)
                .collect();
            let most_added = added.iter().copied().fold(0.0, f64::max);
            assert!(most_added <= 0.92 * beat_share, "output added {most_added} s to a beat");

            let share = world.duration * f64::from(percent) / 100.0;
            let used = added.iter().sum::<f64>() / share;
            let expected = if prompt_reports { &used_with_them } else { &used_without_extra_beats };
            assert!(expected.contains(&used), "{used} of the share was used");
        }
    }
}

#[test]
fn the_first_batch_is_smaller_where_the_share_is_small() {
    let sizes = World { percent: 1, ..World::default() }.run()[0].batch_sizes();
    assert_eq!(sizes[1], in_whole_lines(16 * 1024));
}

#[test]
fn a_fleet_with_much_output_keeps_core_responsive_and_busy() {
    for (workers, prompt_reports, longest_allowed, median_allowed, least_busy) in
        [(24, false, 0.7, 0.48, 0.85), (24, true, 1.45, 0.36, 0.92), (100, false, 2.95, 0.31, 0.78)]
    {
        let world = World {
            workers,
            prompt_reports,
            seconds_a_row: 0.00015,
            duration: 1800.0,
            ..World::default()
        };
        let fleet = world.run();
        let beats = fleet.iter().flat_map(|worker| &worker.beats);
        let mut times: Vec<f64> = beats.map(|beat| beat.result.took.as_secs_f64()).collect();
        times.sort_by(f64::total_cmp);
        let (median, longest) = (times[times.len() / 2], times[times.len() - 1]);
        assert!(longest < longest_allowed, "a beat took {longest} s");
        assert!(median < median_allowed, "the median beat took {median} s");

        let lines: usize = fleet.iter().map(Worker::delivered).sum();
        let busy = lines as f64 * world.seconds_a_row / world.duration;
        assert!(busy > least_busy, "Core wrote lines for only {busy} of the time");
        let mean = lines / workers;
        assert!(fleet.iter().all(|worker| worker.delivered() > mean / 25), "a worker was starved");
    }
}

#[test]
fn a_core_that_slows_down_for_other_reasons_gets_batches_of_the_first_size() {
    let worker = &World { slowdown: 1.5, slowdown_from: 100.0, ..World::default() }.run()[0];
    let sizes = worker.batch_sizes();
    let slowed = worker.beats.iter().position(|beat| beat.at >= 100.0).unwrap();
    assert!(sizes[slowed + 1] <= sizes[slowed] / 2, "{sizes:?}");
    let first_size = in_whole_lines(64 * 1024);
    assert!(sizes[slowed + 15..].iter().all(|&size| size == first_size), "{sizes:?}");
}

#[test]
fn a_batch_that_adds_a_little_too_much_is_halved() {
    // A beat may add 0.5 s, and the first batch takes 0.55 s on this link.
    let sizes = World { bytes_a_second: 119e3, ..World::default() }.run()[0].batch_sizes();
    assert_eq!(sizes[2], in_whole_lines(sizes[1] / 2));
}

#[test]
fn a_worker_that_has_been_quiet_starts_again_from_the_first_size() {
    let world = World { lines: 20_000, ..World::default() };
    let worker = &mut world.run()[0];
    assert!(worker.batch_sizes().contains(&in_whole_lines(768 * 1024)));
    assert_eq!(worker.pacer.plan(None), BatchPlan::NewLines(64 * 1024));
}

#[test]
fn a_limit_on_size_is_learnt_and_seldom_tried() {
    let worker = &World { body_limit: 64_000, ..World::default() }.run()[0];
    assert!((17..=20).contains(&worker.failed_beats()), "{} beats failed", worker.failed_beats());
    assert!(worker.delivered() * LINE_BYTES > 4_000_000, "{} lines", worker.delivered());
}

fn in_whole_lines(bytes: usize) -> usize {
    bytes / LINE_BYTES * LINE_BYTES
}
