use super::Desired as D;
use super::State::*;
use super::*;

const OLD_RUN: Option<i64> = Some(70);
const NEW_RUN: Option<i64> = Some(80);
const STATES: [State; 4] = [Idle, Running, Stopping, Failed];
const DESIRES: [Desired; 4] = [D::Idle, D::Running, D::Stopping, D::Unsupported];

fn at_token_7(state: State) -> Process {
    Process { report: Report { state, ack_token: 7, run_id: OLD_RUN }, ..Process::default() }
}

fn command(desired: Desired, token: i64) -> Command {
    Command { desired, token, run_id: NEW_RUN }
}

#[test]
fn command_table() {
    let table = [
        // desired, before, action, after, acknowledged
        (D::Running, Idle, Action::Start, Idle, false),
        (D::Running, Failed, Action::Start, Failed, false),
        (D::Running, Running, Action::Nothing, Running, true),
        (D::Running, Stopping, Action::Nothing, Stopping, false),
        (D::Stopping, Running, Action::Stop, Stopping, true),
        (D::Stopping, Idle, Action::Nothing, Idle, true),
        (D::Stopping, Failed, Action::Nothing, Failed, true),
        (D::Stopping, Stopping, Action::Nothing, Stopping, true),
        (D::Idle, Idle, Action::Nothing, Idle, true),
        (D::Idle, Running, Action::Nothing, Running, true),
        (D::Idle, Stopping, Action::Nothing, Stopping, true),
        (D::Idle, Failed, Action::Nothing, Failed, true),
        (D::Unsupported, Idle, Action::WarnOfUnsupported, Idle, false),
        (D::Unsupported, Running, Action::WarnOfUnsupported, Running, false),
        (D::Unsupported, Stopping, Action::WarnOfUnsupported, Stopping, false),
        (D::Unsupported, Failed, Action::WarnOfUnsupported, Failed, false),
    ];
    for (desired, before, action, state, acknowledged) in table {
        let mut process = at_token_7(before);
        let (ack_token, run_id) = if acknowledged { (8, NEW_RUN) } else { (7, OLD_RUN) };
        for expected in [action, Action::Nothing] {
            assert_eq!(
                process.receive(command(desired, 8), false),
                expected,
                "{desired:?} when {before:?}"
            );
            assert_eq!(
                process.report(),
                Report { state, ack_token, run_id },
                "{desired:?} when {before:?}"
            );
        }
    }
}

#[test]
fn an_equal_token_only_updates_the_run_id_and_a_lower_one_nothing() {
    for (state, desired) in
        STATES.into_iter().flat_map(|state| DESIRES.map(|desired| (state, desired)))
    {
        let mut process = at_token_7(state);
        assert_eq!(process.receive(command(desired, 6), false), Action::WarnOfReset);
        assert_eq!(process, at_token_7(state));
        assert_eq!(process.receive(command(desired, 7), false), Action::Nothing);
        assert_eq!(process.report(), Report { state, ack_token: 7, run_id: NEW_RUN });
    }
}

#[test]
fn a_start_is_acknowledged_when_it_is_accepted() {
    for state in [Idle, Failed] {
        let mut process = at_token_7(state);
        process.receive(command(D::Running, 8), false);
        process.accept();
        assert_eq!(process.report(), Report { state: Running, ack_token: 8, run_id: NEW_RUN });
    }
}

#[test]
fn a_start_that_gets_no_thread_fails_unacknowledged_and_is_offered_again() {
    let mut process = at_token_7(Idle);
    process.receive(command(D::Running, 8), false);
    process.fail_to_start();
    assert_eq!(process.report(), at_token_7(Failed).report());
    assert_eq!(process.receive(command(D::Running, 8), false), Action::Start);
}

#[test]
fn any_other_entry_withdraws_an_offer() {
    for other in [
        command(D::Stopping, 9),
        command(D::Idle, 7),
        command(D::Unsupported, 9),
        command(D::Running, 2),
    ] {
        let mut process = at_token_7(Idle);
        process.receive(command(D::Running, 8), false);
        process.receive(other, false);
        process.accept();
        assert_eq!(process.report().state, Idle, "{other:?}");
    }
}

#[test]
fn resync_adopts_a_lower_token_only_after_three_idle_entries_in_a_row() {
    let mut process = at_token_7(Idle);
    let lower = [D::Idle, D::Idle, D::Running, D::Running, D::Running, D::Idle, D::Idle];
    for desired in lower {
        assert_eq!(process.receive(command(desired, 2), true), Action::WarnOfReset);
        assert_eq!((process.report().ack_token, process.offer()), (7, None));
    }
    process.receive(command(D::Idle, 2), true);
    assert_eq!((process.report().ack_token, process.offer()), (2, None));
    assert_eq!(process.receive(command(D::Running, 3), true), Action::Start);
}

#[test]
fn desired_states_are_read_in_any_case_and_failed_is_not_one() {
    assert_eq!(Desired::parse(" RUNNING "), D::Running);
    assert_eq!(Desired::parse("failed"), D::Unsupported);
}

#[test]
fn a_token_that_passes_ours_with_no_command_is_a_twin_unless_we_are_catching_up() {
    let mut process = Process::default();
    assert_eq!(process.receive(command(D::Idle, 7), false), Action::Nothing);
    assert_eq!(process.receive(command(D::Idle, 8), false), Action::WarnOfNamesake);
    assert_eq!(process.report().ack_token, 8);
}
