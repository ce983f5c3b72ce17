//! Every record, against every first reply.

use super::past::*;
use super::{Command, Desired, Effect, Process, ProcessType, State};
use ProcessType::{Endless, Progressive};

const MARK: Mark = Mark { token: 7, run_id: Some(70) };

fn every_record() -> impl Iterator<Item = (Recorded, ProcessType, bool)> {
    let (types, stops) = ([Endless, Progressive], [None, Some(Stop::Asked), Some(Stop::Shutdown)]);
    let ends = [None, Some(End::Idle), Some(End::Failed)];
    (0..2 * 3 * 3 * 5 * 2 * 2).map(move |n: usize| {
        let (stop, end, crashes) = (stops[n / 2 % 3], ends[n / 6 % 3], n as u32 / 18 % 5);
        let record = Recorded { stop, end, crashes, ..Recorded::begun(types[n % 2], MARK) };
        (record, types[n / 90 % 2], n / 180 == 1)
    })
}

fn every_reply() -> impl Iterator<Item = Command> {
    let desires = [Desired::Idle, Desired::Running, Desired::Stopping, Desired::Unsupported];
    (0..4 * 4 * 3).map(move |n: usize| Command {
        desired: desires[n % 4],
        token: [0, 6, 7, 8][n / 4 % 4],
        run_id: [None, Some(70), Some(80)][n / 16],
    })
}

fn recalled(fate: Fate) -> Process {
    let mut process = Process::default();
    process.recall(Some((MARK, fate)), None);
    process
}

#[test]
fn a_process_becomes_what_the_first_row_that_fits_says() {
    for (record, now, resume) in every_record() {
        let Recorded { stop, end, crashes, .. } = record;
        let was_running = stop == Some(Stop::Shutdown) || (stop, end) == (None, None);
        let expected = if (record.r#type, now) == (Endless, Endless) && was_running && resume {
            if stop.is_none() && crashes >= 3 { Fate::Broken(CRASH_LOOP) } else { Fate::Due }
        } else if let Some(end) = end {
            Fate::Settled(if end == End::Idle { State::Idle } else { State::Failed })
        } else if record.r#type == Endless && stop.is_some() {
            Fate::Settled(State::Idle)
        } else {
            Fate::Broken(INTERRUPTED)
        };
        assert_eq!(record.fate(now, resume), expected, "{record:?}, now {now:?}, resume {resume}");
        assert_ne!(record.lapsed().fate(now, resume), Fate::Due);
    }
}

#[test]
fn no_reply_runs_a_recorded_start_again_and_any_other_command_is_new() {
    for (record, now, resume) in every_record() {
        let fate = record.fate(now, resume);
        for reply in every_reply() {
            let mut process = recalled(fate);
            let before = process.report();
            let has_failed = matches!(fate, Fate::Broken(_) | Fate::Settled(State::Failed));
            assert_eq!((before.ack_token, before.state == State::Failed), (0, has_failed));

            let effect = process.receive(reply, false);
            let is_recorded = matches!(
                (reply.desired, reply.token, reply.run_id),
                (Desired::Idle | Desired::Running, 7, Some(70)) | (Desired::Idle, 7, None)
            );
            if is_recorded {
                assert_eq!((process.report().ack_token, process.report().state), (7, before.state));
                assert_eq!(effect == Effect::Offer, fate == Fate::Due, "{fate:?}, {reply:?}");
                assert_eq!(process.is_due(), fate == Fate::Due);
            } else {
                let mut fresh = Process::default();
                assert_eq!(effect, fresh.receive(reply, false), "{fate:?}, {reply:?}");
                assert_eq!((process.offer(), process.is_due()), (fresh.offer(), false));
            }
        }
    }
}

#[test]
fn a_resume_is_an_offer_that_stays_until_it_is_taken_or_another_token_comes() {
    let same = Command { desired: Desired::Idle, token: 7, run_id: Some(70) };
    let mut process = recalled(Fate::Due);
    assert_eq!(process.receive(same, false), Effect::Offer);
    assert_eq!(process.receive(same, false), Effect::Nothing);
    let mut cancelled = process.clone();
    cancelled.receive(Command { desired: Desired::Stopping, token: 8, ..same }, false);
    assert_eq!((cancelled.offer(), cancelled.is_due()), (None, false));

    process.fail_to_start();
    assert_eq!(process.receive(same, false), Effect::Offer);
    process.accept();
    assert_eq!(process.receive(same, false), Effect::Nothing);
    assert_eq!((process.report().state, process.report().ack_token), (State::Running, 7));
}

#[test]
fn a_run_that_resumed_without_core_is_not_started_again_by_its_own_command() {
    let mut process = recalled(Fate::Due);
    assert!(process.resume_unasked() && !process.resume_unasked());
    process.accept();
    assert_eq!((process.report().state, process.report().ack_token), (State::Running, 0));
    process.end(false);
    let start = Command { desired: Desired::Running, token: 7, run_id: Some(70) };
    assert_eq!((process.receive(start, false), process.report().ack_token), (Effect::Nothing, 7));
}

#[test]
fn a_start_that_a_power_cut_left_in_doubt_fails_if_core_still_sends_it() {
    for reply in every_reply() {
        let mut process = Process::default();
        process.recall(None, Some(MARK));
        let is_it = (reply.desired, reply.token, reply.run_id) == (Desired::Running, 7, Some(70));
        assert_eq!(process.receive(reply, false) == Effect::Doubt, is_it);
        assert_eq!(process.report().state == State::Failed, is_it);
    }
}

#[test]
fn only_crashes_in_a_row_count() {
    let twice = Recorded::begun(Endless, MARK).resumed().resumed();
    assert_eq!(twice.resumed().fate(Endless, true), Fate::Broken(CRASH_LOOP));
    let deployed = Recorded { stop: Some(Stop::Shutdown), ..twice }.resumed();
    assert_eq!((deployed.fate(Endless, true), deployed.sequence_base()), (Fate::Due, 3 << 32));
}
