"""What Core hears from a crash handler."""

import signal
import time
from pathlib import Path

import pytest

from harness import until
from harness.programs import build
from harness.server import hang, status, through

LAST_LINES = ["first words", "last words", "unfinished"]


@pytest.fixture
def crashing(devcore, server, launch):
    """Starts both jobs. The program has no sanitizer, which would take the crash for itself."""

    def crashing(way, timeout_ms=20_000, core=server, flags=(), **options):
        core.answer = through(devcore)
        program = build("tests/c/crashing.c", flags=flags)
        host = launch(core, program, way, str(timeout_ms), **options)
        devcore.command("bystander", "running")
        devcore.start("crasher")
        until(lambda: devcore.messages("bystander") == ["waiting"])
        return host

    return crashing


def crash(host, by=signal.SIGSEGV):
    """Returns what each call of report_crash gave."""
    host.send_line()
    assert host.exit_code() == -by, host.stderr
    return [line.removeprefix("result ") for line in host.stdout.splitlines()]


def states(devcore):
    return {process["name"]: process["currentState"] for process in devcore.processes()}


def assert_reported(devcore, reason, lines=LAST_LINES):
    assert states(devcore) == {"crasher": "failed", "bystander": "failed", "unused": "idle"}
    assert devcore.messages("crasher") == [*lines, reason]
    assert devcore.messages("bystander") == ["waiting", reason]
    assert devcore.messages("bystander", "error") == [reason]


@pytest.mark.parametrize("way", ["null", "overflow", "abort", "in_free"])
def test_live_runs_fail_with_their_last_lines_and_the_reason(way, crashing, devcore):
    by = signal.SIGABRT if way in ("abort", "in_free") else signal.SIGSEGV
    assert crash(crashing(way), by) == ["+0"]
    assert_reported(devcore, by.name)


def test_threads_that_crash_at_once_share_one_report(crashing, devcore):
    assert crash(crashing("threads")) == ["+0"] * 8
    assert_reported(devcore, "SIGSEGV")


def test_a_crash_under_the_lock_of_a_runs_output_is_still_reported(crashing, devcore):
    host = crashing("in_write")
    # A beat in flight would need that lock at its end, and the report would then time out.
    threads = Path(f"/proc/{host.process.pid}/task").iterdir()
    beat = next(it for it in threads if (it / "comm").read_text() == "synapsys-beat\n")
    until(lambda: "futex" in (beat / "wchan").read_text(), "the beat to end")
    assert crash(host) == ["+0"]
    assert states(devcore)["crasher"] == "failed"
    notice, reason = devcore.messages("crasher")[-2:]
    assert "lines may be missing" in notice and reason == "SIGSEGV"


def test_a_backlog_that_does_not_fit_gives_way_to_the_reason(crashing, devcore, server):
    host = crashing("backlog", timeout_ms=4000)

    def slowly(exchange, forward=server.answer):
        time.sleep(0.2)
        forward(exchange)

    server.answer = slowly
    assert crash(host) == ["+0"]
    lines = devcore.messages("crasher")
    assert lines[-2:] == ["more", "SIGSEGV"] and any("dropped: the crash" in line for line in lines)


def test_over_https_on_a_new_connection(crashing, devcore, https, pki):
    host = crashing("overflow", core=https, ca_file=pki / "ca.pem")
    https.close_connections()
    assert crash(host) == ["+0"]
    assert_reported(devcore, "SIGSEGV")


def test_a_beat_that_hangs_makes_way_for_the_report(crashing, devcore, server):
    host = crashing("null", request_timeout="60s")
    server.script = [hang]
    until(lambda: not server.script, "a beat to hang")
    assert crash(host) == ["+0"]
    assert_reported(devcore, "SIGSEGV")


def test_a_core_that_hangs_is_given_up_at_the_timeout(crashing, server):
    host = crashing("null", timeout_ms=500, request_timeout="60s")
    server.answer = hang
    assert crash(host) == ["+1"]


def test_a_core_that_refuses_is_not_waited_for(crashing, server):
    host = crashing("null", timeout_ms=-1)
    server.answer = status(503)
    assert crash(host) == ["-4"]


def test_it_returns_when_no_thread_can_allocate(crashing):
    assert crash(crashing("null", timeout_ms=500, flags=("-DLOCKED_MALLOC",))) == ["+1"]


@pytest.mark.parametrize("was_stopping", [False, True])
def test_the_next_launch_resumes_only_what_any_crash_would(
    was_stopping, crashing, devcore, server, launch
):
    host = crashing("null")
    if was_stopping:
        devcore.stop("bystander", then="stopping")
    crash(host)
    launch(server, build("tests/c/crashing.c", flags=()), "null", "0")
    server.next_beats(3)
    bystander = "failed" if was_stopping else "running"
    until(
        lambda: states(devcore) == {"crasher": "failed", "bystander": bystander, "unused": "idle"}
    )
