//! The pacer in seeded worlds: thin links, a Core with one writer, fleets, refusals and outages.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::pace::{BatchPlan, Delivery, MOST, PaceSettings, Pacer, Trip, Verdict};

const LINE: usize = 255;
const AT_ONCE: f64 = 0.205;

/// Times are in seconds.
#[derive(Clone, Debug)]
struct World {
    seed: u64,
    workers: usize,
    interval: f64,
    timeout: f64,
    percent: u32,
    prompt: bool,
    bytes_a_second: f64,
    latency: f64,
    /// From this time on, the latency is so much longer.
    slowdown: (f64, f64),
    row_cost: f64,
    body_limit: usize,
    lines: usize,
    /// The numbers of the lines that no beat survives, and whether they make it hang.
    poison: (Vec<usize>, bool),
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
            prompt: false,
            bytes_a_second: 1e9,
            latency: 0.001,
            slowdown: (0.0, 0.0),
            row_cost: 0.0,
            body_limit: usize::MAX,
            lines: 1_000_000,
            poison: (Vec::new(), false),
            flakiness: 0.0,
            outage: 0.0..0.0,
            duration: 600.0,
        }
    }
}

struct Beat {
    at: f64,
    trip: Trip,
}

struct Worker {
    pacer: Pacer,
    due: f64,
    /// The lines that Core lacks are these, and all from `next` on.
    held: VecDeque<usize>,
    next: usize,
    suspects: usize,
    beats: Vec<Beat>,
    given_up: Vec<usize>,
}

impl Worker {
    fn batch(&mut self, world: &World, load: BatchPlan) -> (usize, bool) {
        let (bytes, available) = match load {
            BatchPlan::Bare => return (0, false),
            BatchPlan::Fresh(bytes) => (bytes, self.held.len() + world.lines - self.next),
            BatchPlan::Suspects(bytes) => (bytes, self.suspects),
        };
        let lines = (bytes / LINE).max(1).min(available);
        while self.held.len() < lines {
            self.held.push_back(self.next);
            self.next += 1;
        }
        (lines, lines < available)
    }

    fn delivered(&self) -> usize {
        self.next - self.held.len() - self.given_up.len()
    }
}

impl World {
    fn run(&self) -> Vec<Worker> {
        println!("{self:?}");
        let mut random = fastrand::Rng::with_seed(self.seed);
        let terms = PaceSettings {
            interval: Duration::from_secs_f64(self.interval),
            percent: self.percent,
            request_timeout: Duration::from_secs_f64(self.timeout),
        };
        let worker = |_| Worker {
            pacer: Pacer::new(terms),
            due: random.f64() * self.interval,
            held: VecDeque::new(),
            next: 0,
            suspects: 0,
            beats: Vec::new(),
            given_up: Vec::new(),
        };
        let (mut fleet, mut writer_free): (Vec<_>, _) =
            ((0..self.workers).map(worker).collect(), 0.0);
        while let Some(worker) = fleet.iter_mut().min_by(|a, b| a.due.total_cmp(&b.due))
            && worker.due < self.duration
        {
            self.beat(worker, &mut writer_free, &mut random);
        }
        fleet
    }

    fn beat(&self, worker: &mut Worker, writer_free: &mut f64, random: &mut fastrand::Rng) {
        let at = worker.due;
        let load = worker.pacer.plan(Some(Duration::from_secs_f64(at)));
        let (lines, is_full) = worker.batch(self, load);
        let bytes = lines * LINE;
        let slowdown = if at >= self.slowdown.0 { self.slowdown.1 } else { 0.0 };
        let way = self.latency * (1.0 + random.f64() / 4.0)
            + slowdown
            + bytes as f64 / self.bytes_a_second;
        let is_poisoned = worker.held.iter().take(lines).any(|line| self.poison.0.contains(line));
        let (fate, took) = if self.outage.contains(&at) {
            (Delivery::Unavailable, self.latency)
        } else if is_poisoned && self.poison.1 {
            (Delivery::Refused, self.timeout)
        } else if is_poisoned || bytes > self.body_limit || random.f64() < self.flakiness {
            (Delivery::Refused, way.min(self.timeout))
        } else {
            // The writer's queue is in the order in which beats began.
            let wait = (*writer_free - at).max(0.0);
            let work = (7 + lines) as f64 * self.row_cost;
            if wait < self.timeout {
                *writer_free = at + wait + work;
            }
            let took = way + wait + work;
            (
                if took < self.timeout { Delivery::Delivered } else { Delivery::Refused },
                took.min(self.timeout),
            )
        };
        if fate == Delivery::Delivered {
            worker.held.drain(..lines);
            worker.suspects = worker.suspects.saturating_sub(lines);
        } else if lines > 0 {
            worker.suspects = lines;
        }
        let trip = Trip { bytes, lines, is_full, took: Duration::from_secs_f64(took), fate };
        if worker.pacer.settle(trip) == Verdict::GiveUp {
            assert_eq!(worker.suspects, 1);
            worker.given_up.extend(worker.held.pop_front());
        }
        let has_more = fate == Delivery::Delivered && worker.delivered() < self.lines;
        let is_urgent =
            worker.pacer.is_checking() || (self.prompt && has_more && worker.pacer.has_room());
        worker.due = at + took.max(if is_urgent { AT_ONCE } else { 0.98 * self.interval });
        worker.beats.push(Beat { at, trip });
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
            prompt: one_of(&[0.0, 0.0, 1.0]) > 0.0,
            bytes_a_second: one_of(&[4e3, 32e3, 1e6, 1e9]),
            latency: one_of(&[0.001, 0.1, 0.4]),
            row_cost: one_of(&[0.0, 0.00006, 0.00017]),
            body_limit: one_of(&[8e3, 64e3, 1e9, 1e9]) as usize,
            poison: (
                (0..one_of(&[0.0, 1.0, 3.0]) as usize).map(|nth| 17 + 40 * nth).collect(),
                one_of(&[0.0, 1.0]) > 0.0,
            ),
            flakiness: one_of(&[0.0, 0.0, 0.02, 0.3]),
            outage: outage..outage * 3.0,
            duration: 300.0,
            ..Self::default()
        }
    }
}

#[test]
fn in_any_world_output_costs_a_command_one_beat_at_most_and_no_innocent_line_is_given_up() {
    let (mut setbacks, mut given_up) = (0, 0);
    for world in (0..400).map(World::random) {
        for worker in world.run() {
            for (beat, next) in worker.beats.iter().zip(&worker.beats[1..]) {
                let has_failed = beat.trip.fate != Delivery::Delivered;
                assert!(!has_failed || next.trip.lines == 0, "output followed a failure");
                if has_failed && beat.trip.lines > 0 {
                    let pause = next.at - beat.at - beat.trip.took.as_secs_f64();
                    assert!(pause <= AT_ONCE + 1e-6, "the next beat waited {pause} s");
                    setbacks += 1;
                }
            }
            assert!(worker.given_up.iter().all(|line| world.poison.0.contains(line)));
            given_up += worker.given_up.len();
        }
    }
    assert!(setbacks > 1000 && given_up > 100, "little was tested: {setbacks}, {given_up}");
}

#[test]
fn lines_that_are_always_refused_cost_only_themselves() {
    for (hangs, lines) in [(false, 40), (true, 40), (false, 20_000), (true, 20_000)] {
        let poison = vec![0, 17, 18, lines - 1];
        let world =
            World { poison: (poison.clone(), hangs), lines, duration: 900.0, ..World::default() };
        let worker = &world.run()[0];
        assert_eq!((&worker.given_up, worker.delivered()), (&poison, lines - 4));
    }
}

#[test]
fn a_fast_core_is_used_in_full_even_from_afar() {
    for (latency, ramp) in [(0.001, 2), (0.1, 4)] {
        let worker =
            &World { latency, interval: 1.0, duration: 100.0, ..World::default() }.run()[0];
        assert!(worker.beats[ramp..].iter().all(|beat| beat.trip.bytes > MOST - LINE));
    }
}

#[test]
fn a_slow_way_is_used_up_to_the_share_and_no_further() {
    for percent in [1, 5, 20, 100] {
        for (prompt, bytes_a_second, row_cost) in
            [(false, 32e3, 0.0), (true, 32e3, 0.0), (true, 1e9, 0.001)]
        {
            let world = World { percent, prompt, bytes_a_second, row_cost, ..World::default() };
            let worker = &world.run()[0];
            let added =
                |beat: &Beat| beat.trip.lines as f64 * (LINE as f64 / bytes_a_second + row_cost);
            let share = world.interval * f64::from(percent) / 100.0;
            // The first batch is a guess.
            let settled = &worker.beats[2..];
            assert!(settled.iter().all(|beat| added(beat) <= share));
            let used =
                settled.iter().map(added).sum::<f64>() / (world.duration / world.interval * share);
            let least = if prompt && percent < 100 { 0.7 } else { 0.35 };
            assert!((least..1.02).contains(&used), "{used} of the share was used");
        }
    }
}

#[test]
fn a_talkative_fleet_keeps_core_responsive_and_busy() {
    for (workers, prompt, limit) in [(24, false, 1.0), (24, true, 1.5), (100, false, 4.0)] {
        let world =
            World { workers, prompt, row_cost: 0.00015, duration: 1800.0, ..World::default() };
        let fleet = world.run();
        let longest =
            fleet.iter().flat_map(|worker| &worker.beats).map(|beat| beat.trip.took).max();
        assert!(longest < Some(Duration::from_secs_f64(limit)), "a beat took {longest:?}");
        let busy = fleet.iter().map(Worker::delivered).sum::<usize>() as f64 * world.row_cost;
        assert!(busy > world.duration / 2.0, "Core wrote lines for only {busy} s");
        assert!(fleet.iter().all(|worker| worker.delivered() > 1000), "a worker was starved");
    }
}

#[test]
fn a_core_that_slows_down_for_other_reasons_still_gets_output() {
    let worker = &World { slowdown: (100.0, 1.5), ..World::default() }.run()[0];
    assert!(worker.beats.last().unwrap().trip.bytes > 60_000);
}

#[test]
fn a_limit_on_size_is_learnt_and_seldom_tried() {
    let worker = &World { body_limit: 64_000, ..World::default() }.run()[0];
    let failures = worker.beats.iter().filter(|beat| beat.trip.fate != Delivery::Delivered).count();
    assert!(failures * 6 < worker.beats.len(), "{failures} failures");
    assert!(worker.delivered() * LINE > 120 * 30_000, "{} lines", worker.delivered());
}
