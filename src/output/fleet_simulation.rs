//! Runs fleets of planners against a Core whose one writer is shared as SQLite shares it: a beat
//! that finds it busy sleeps and tries again, so newcomers overtake those that wait.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::pace::{PaceSettings, Size};
use super::planner::{BatchPlan, Delivery, Planner, SentBatch};

const SECOND: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(5);
const EXTRA_BEAT_GAP: Duration = Duration::from_millis(205);
/// A beat of seven processes holds the writer this long, and each line adds `LINE_COST`.
const BEAT_COST: Duration = Duration::from_millis(4);
const LINE_COST: Duration = Duration::from_micros(150);
const LINE_BYTES: usize = 255;
/// SQLite's busy handler sleeps this long before each further try, and then 100 ms.
const PAUSES_MS: [u64; 11] = [1, 2, 5, 10, 15, 20, 25, 25, 25, 50, 50];

struct Worker {
    planner: Planner,
    /// When the beat in flight began, how many lines it has, and how often it has tried.
    beat: Option<(Duration, usize, usize)>,
    last_answer: Duration,
    longest_silence: Duration,
    lines: usize,
}

#[derive(Debug)]
struct Figures {
    /// These two are parts of all beats.
    failed: f64,
    over_a_second: f64,
    /// The part of Core's time that went to lines.
    busy_with_lines: f64,
    /// The longest that any worker went without a reply, and so that a command waited.
    longest_silence: Duration,
    fewest_lines: usize,
}

/// Every worker has endless output from its second beat on. Figures count from `from` to `until`.
fn simulate(
    workers: u32,
    prompt_reports: bool,
    from: Duration,
    until: Duration,
    seed: u64,
) -> Figures {
    let mut random = fastrand::Rng::with_seed(seed);
    let settings = PaceSettings { interval: INTERVAL, percent: 20, request_timeout: TIMEOUT };
    let new_worker = |_| Worker {
        planner: Planner::new(settings),
        beat: None,
        last_answer: INTERVAL,
        longest_silence: Duration::ZERO,
        lines: 0,
    };
    let mut fleet: Vec<_> = (0..workers).map(new_worker).collect();
    let mut due: BinaryHeap<_> =
        (0..fleet.len()).map(|index| Reverse((INTERVAL.mul_f64(random.f64()), index))).collect();
    let (mut writer_free_at, mut beats, mut failed, mut slow) = (Duration::ZERO, 0_u32, 0, 0);
    while let Some(Reverse((now, index))) = due.pop().filter(|Reverse((now, _))| *now < until) {
        let worker = &mut fleet[index];
        let (began, lines, tries) =
            *worker.beat.get_or_insert_with(|| match worker.planner.plan(Some(now)) {
                BatchPlan::NoOutput => (now, 0, 0),
                BatchPlan::NewLines(size) | BatchPlan::FailedLines(size) => {
                    (now, size.lines.min(size.bytes / LINE_BYTES).max(1), 0)
                }
            });
        let jitter = Duration::from_micros(random.u64(..1000));
        let mut took = TIMEOUT;
        if now < began + TIMEOUT && now < writer_free_at {
            worker.beat = Some((began, lines, tries + 1));
            let pause = Duration::from_millis(*PAUSES_MS.get(tries).unwrap_or(&100));
            due.push(Reverse((now + pause + jitter, index)));
            continue;
        } else if now < began + TIMEOUT {
            writer_free_at = now + BEAT_COST + LINE_COST * lines as u32;
            took = took.min(writer_free_at + jitter - began);
        }

        let delivery = if took < TIMEOUT { Delivery::Delivered } else { Delivery::Refused };
        let size = Size { lines, bytes: lines * LINE_BYTES };
        worker.planner.record(SentBatch { size, is_full: true, took, delivery });
        if now >= from {
            beats += 1;
            failed += u32::from(took == TIMEOUT);
            slow += u32::from(took > SECOND);
        }
        if delivery == Delivery::Delivered {
            let silence = (began + took).saturating_sub(worker.last_answer);
            worker.last_answer = began + took;
            if now >= from {
                worker.longest_silence = worker.longest_silence.max(silence);
                worker.lines += lines;
            }
        }
        let has_room = delivery == Delivery::Delivered && worker.planner.pacer.has_share_left();
        let is_urgent = worker.planner.needs_beat_without_output() || (prompt_reports && has_room);
        // As in the heartbeat's schedule, a backlog makes a beat up to 4% early.
        let lead = if delivery == Delivery::Delivered { random.u32(..400) } else { 0 };
        let gap = if is_urgent { EXTRA_BEAT_GAP } else { INTERVAL * (9800 - lead) / 10_000 };
        worker.beat = None;
        due.push(Reverse((began + took.max(gap) + jitter, index)));
    }
    let lines: usize = fleet.iter().map(|worker| worker.lines).sum();
    let figures = Figures {
        failed: f64::from(failed) / f64::from(beats),
        over_a_second: f64::from(slow) / f64::from(beats),
        busy_with_lines: (LINE_COST * lines as u32).div_duration_f64(until - from),
        longest_silence: fleet.iter().map(|worker| worker.longest_silence).max().unwrap(),
        fewest_lines: fleet.iter().map(|worker| worker.lines).min().unwrap(),
    };
    println!("{workers} workers, from {from:?} to {until:?}: {figures:.3?}");
    figures
}

const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn a_fleet_that_wakes_at_once_never_overshoots() {
    for (workers, least_busy) in [(10, 0.11), (24, 0.24), (100, 0.5)] {
        for seed in 1..=3 {
            let figures = simulate(workers, false, Duration::ZERO, MINUTE, seed);
            assert!(figures.failed == 0.0 && figures.over_a_second < 0.02);
            assert!(figures.busy_with_lines > least_busy);
        }
    }
}

#[test]
fn a_fleet_settles_with_core_prompt_and_every_worker_at_the_floor_or_above() {
    for (workers, prompt_reports, most_slow, busy) in [
        (10, false, 0.001, 0.19..0.28),
        (10, true, 0.015, 0.28..0.4),
        (100, false, 0.025, 0.6..0.67),
        (100, true, 0.09, 0.55..0.67),
    ] {
        let figures = simulate(workers, prompt_reports, 2 * MINUTE, 10 * MINUTE, 1);
        assert!(figures.failed < 0.001 && figures.over_a_second < most_slow);
        assert!(busy.contains(&figures.busy_with_lines));
        // There are 98 beats in those eight minutes.
        assert!(figures.fewest_lines >= 98 * 100);
    }
}

#[test]
fn a_thousand_workers_back_off_below_the_floor_and_still_get_their_commands() {
    // Their beats take 80% of Core's time with no output, and the floor would take 300% more.
    let figures = simulate(1000, false, 2 * MINUTE, 10 * MINUTE, 1);
    assert!(figures.failed < 0.05 && figures.longest_silence < 6 * INTERVAL);
    assert!((0.12..0.18).contains(&figures.busy_with_lines) && figures.fewest_lines > 50);
}
