//! Every record, against every first reply.

use super::rules::*;
use crate::process::ProcessType::{self, Endless, Progressive};
use crate::process::{Command, Desired, Process, State};
use crate::state_dir::FolderKind;
use crate::state_dir::record::{CommandId, RecordedEnd, RecordedRun, RecordedStop};

const ON_RECORD: CommandId = CommandId { token: 7, run_id: Some(70) };
const NAMED: Restored = Restored {
    command: Some(ON_RECORD),
    is_heard: true,
    is_resume_due: false,
    doubtful_start: None,
    folder: FolderKind::Named,
};

/// Each with the type that its process has now, and the `resume` setting.
fn every_record() -> impl Iterator<Item = (RecordedRun, ProcessType, bool)> {
    let types = [Endless, Progressive];
    let stops = [None, Some(RecordedStop::Asked), Some(RecordedStop::Shutdown)];
    let ends = [None, Some(RecordedEnd::Idle), Some(RecordedEnd::Failed)];
    (0..2 * 3 * 3 * 5 * 2 * 2).map(move |n: usize| {
        let (stop, end, crashes) = (stops[n / 2 % 3], ends[n / 6 % 3], n as u32 / 18 % 5);
        let run = RecordedRun { stop, end, crashes, ..begun(types[n % 2], ON_RECORD) };
        (run, types[n / 90 % 2], n / 180 == 1)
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

#[test]
fn a_process_becomes_what_the_first_row_that_fits_says() {
    for (run, now, resume) in every_record() {
        let RecordedRun { stop, end, crashes, .. } = run;
        let was_running = stop == Some(RecordedStop::Shutdown) || (stop, end) == (None, None);
        let expected = if (run.kind, now) == (Endless, Endless) && was_running && resume {
            let is_looping = stop.is_none() && crashes >= 3;
            if is_looping {
                Recovery::Interrupted(Interruption::CrashLoop)
            } else {
                Recovery::Resume
            }
        } else if let Some(end) = end {
            Recovery::Ended(end)
        } else if run.kind == Endless && stop.is_some() {
            Recovery::Ended(RecordedEnd::Idle)
        } else {
            Recovery::Interrupted(Interruption::ProgramEnded)
        };
        assert_eq!(recover(run, now, resume), expected, "{run:?}, now {now:?}, resume {resume}");
        assert_ne!(recover(never_to_resume(run), now, resume), Recovery::Resume);
    }
}

#[test]
fn no_reply_runs_a_recorded_start_again_and_any_other_command_is_new() {
    for is_resume_due in [false, true] {
        let restored = Restored { is_resume_due, ..NAMED };
        for reply in every_reply() {
            let mut process = Process::default();
            let found = restored.reconcile(&mut process, reply);
            let is_recorded = matches!(
                (reply.desired, reply.token, reply.run_id),
                (Desired::Idle | Desired::Running, 7, Some(70)) | (Desired::Idle, 7, None)
            );
            if is_recorded {
                let expected = if is_resume_due { RecordMatch::Resume } else { RecordMatch::Known };
                assert_eq!(found, expected, "{reply:?}");
                process.receive(reply, false);
                assert_eq!((process.report().ack_token, process.offer()), (7, None));
            } else {
                assert_eq!((found, process), (RecordMatch::New, Process::default()), "{reply:?}");
            }
        }
    }
}

#[test]
fn the_default_record_counts_only_as_far_as_core_bears_it_out() {
    use RecordMatch::*;
    let table = [
        // desired, token, run id, whether Core had heard the start, what it is to a resume
        (Desired::Idle, 7, Some(70), true, Resume),
        (Desired::Running, 7, Some(70), false, Resume),
        (Desired::Running, 7, Some(70), true, Foreign),
        (Desired::Idle, 7, None, true, Known),
        (Desired::Idle, 7, Some(80), true, Foreign),
        (Desired::Idle, 0, None, true, Foreign),
        (Desired::Running, 1, Some(70), false, Foreign),
        (Desired::Stopping, 7, Some(70), false, New),
        (Desired::Stopping, 8, Some(70), true, New),
        (Desired::Running, 8, Some(80), true, New),
        (Desired::Idle, 8, Some(70), true, New),
        (Desired::Idle, 8, Some(80), true, Foreign),
    ];
    for (desired, token, run_id, is_heard, expected) in table {
        let restored =
            Restored { folder: FolderKind::Default, is_resume_due: true, is_heard, ..NAMED };
        let reply = Command { desired, token, run_id };
        assert_eq!(restored.reconcile(&mut Process::default(), reply), expected, "{reply:?}");
    }
}

#[test]
fn a_resume_acknowledges_nothing_and_any_entry_but_its_own_withdraws_it() {
    let mut process = Process::default();
    assert!(process.offer_resume() && !process.offer_resume());
    let mut cancelled = process;
    cancelled.receive(Command { desired: Desired::Stopping, token: 8, run_id: Some(70) }, false);
    assert_eq!(cancelled.offer(), None);

    process.accept();
    assert_eq!((process.report().state, process.report().ack_token), (State::Running, 0));
}

#[test]
fn a_start_that_a_power_cut_left_in_doubt_fails_if_core_still_sends_it() {
    for reply in every_reply() {
        let mut process = Process::default();
        let restored = Restored { doubtful_start: Some(ON_RECORD), command: None, ..NAMED };
        let is_it = (reply.desired, reply.token, reply.run_id) == (Desired::Running, 7, Some(70));
        assert_eq!(restored.reconcile(&mut process, reply) == RecordMatch::Doubtful, is_it);
        assert_eq!(process.report().state == State::Failed, is_it);
    }
}

#[test]
fn only_crashes_in_a_row_count() {
    let twice = resumed(resumed(begun(Endless, ON_RECORD)));
    let crash_loop = Recovery::Interrupted(Interruption::CrashLoop);
    assert_eq!(recover(resumed(twice), Endless, true), crash_loop);
    let deployed = resumed(RecordedRun { stop: Some(RecordedStop::Shutdown), ..twice });
    assert_eq!(
        (recover(deployed, Endless, true), sequence_base(deployed)),
        (Recovery::Resume, 3 << 32)
    );
}
