"""The library as a guest in another program."""

import os
import signal
import sys
import time
from itertools import pairwise

import pytest

from harness import until
from harness.platforms import PLATFORM
from harness.programs import (
    DNS_ANSWERS,
    DNS_FAILS,
    DNS_HANGS,
    DNS_IS_SLOW,
    ERR_SYSTEM,
    OK,
    TIMEOUT,
    build,
    cases,
)
from harness.server import always, hang, order

FORKING, HOSTING, ENDURANCE = "tests/c/forking.c", "tests/c/hosting.c", "tests/c/endurance.c"
VALGRIND = ["valgrind", "-q", "--error-exitcode=9", "--fair-sched=yes"]
LEAKS = ["--leak-check=full", "--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]


@pytest.mark.glibc
def test_a_thousand_lives(server, launch):
    case = "a_thousand_lives_leave_nothing_behind"
    launch(server, build(ENDURANCE), case, log_level="warning").succeeds(200)


@pytest.mark.parametrize("valgrind", [False, pytest.param(True, marks=pytest.mark.glibc)])
def test_stress(valgrind, server, launch):
    command = [*VALGRIND, *LEAKS, build(ENDURANCE, flags=())] if valgrind else [build(ENDURANCE)]
    launch(server, *command, "the_whole_api_from_many_threads", prompt_reports="on").succeeds(200)


@pytest.mark.parametrize("case", cases(FORKING))
def test_fork(case, server, launch):
    # AddressSanitizer's own locks are not safe across fork, and Valgrind would serialise the race.
    checker = [] if case.startswith("forking_while") or PLATFORM.name == "musl" else VALGRIND
    launch(server, *checker, build(FORKING, flags=()), case, heartbeat_interval="1h").succeeds(120)
    parents = [beat for beat in server.beats if beat.body["workerName"] == "test"]
    parents = [beat for beat in parents if "logs" not in beat.body]
    # The first beat, the final one, and one for the start unless the shutdown came sooner.
    assert len(parents) in ([0] if "unstarted" in case else [2, 3])
    assert "child" not in server.messages("once")


@pytest.mark.parametrize("case", cases(HOSTING))
def test_hosting(case, server, launch, tmp_path):
    host = launch(server, build(HOSTING), case, HOME=tmp_path)
    host.succeeds()
    # A lack of descriptors is no reason to try the next place for the default folder.
    assert list(tmp_path.iterdir()) == []
    if case == "a_child_program_inherits_nothing":
        assert host.stdout.split() == ["0", "1", "2", "3", "SigBlk:", "0" * 16]


@pytest.mark.parametrize("how", ["return", "exit", "dlclose"])
def test_leaving_in_mid_request_is_quiet(how, server, launch):
    server.script = [server.answer] * 2
    server.answer = hang
    program = build("tests/c/leaving.c", flags=(), link=())
    library = PLATFORM.products / PLATFORM.library
    host = launch(server, program, library, how, request_timeout="1h", log_level="warning")
    until(lambda: len(server.beats) == 3)
    host.send_line()
    host.succeeds()
    assert host.stderr == ""


def test_a_closed_stderr_and_a_reset_socket_raise_no_sigpipe(server, puppet):
    reader, writer = os.pipe()
    os.close(reader)
    host = puppet(server, stderr=writer).start("once")
    os.close(writer)
    host.accept("once")
    server.body_limit = 10_000
    host.do("write_numbered", "once", 200, 4000)
    until(lambda: host.counter("failedBeats") >= 3)
    assert host.ask("shutdown", 0)[0] == TIMEOUT


def full_pipe(stack):
    reader, writer = os.pipe()
    stack.callback(os.close, reader)
    stack.callback(os.close, writer)
    os.set_blocking(writer, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writer, b"x" * 4096)
    os.set_blocking(writer, True)
    return writer


@pytest.mark.parametrize("stuck", ["stderr", "logger", "hook"])
def test_what_is_stuck_for_ever_holds_up_neither_beats_nor_shutdown(stuck, server, puppet, stack):
    host = puppet(server, stderr=full_pipe(stack) if stuck == "stderr" else None)
    if stuck == "logger":
        host.do("stuck_logger")
    host.start("once", bodies=["other"]).accept("once")
    host.do("stuck_hook" if stuck == "hook" else "hook", "once")
    server.answer = always(order("once", "stopping", 2), order("other", "running", 1))
    server.reports("other", "running", 1)
    host.do("complete", "once")
    assert host.ask("shutdown", 4000)[0] == (TIMEOUT if stuck == "hook" else OK)
    server.reports("other", "idle", 1)
    host.finish()


def test_a_stuck_lookup_holds_up_neither_beats_nor_shutdown(server, puppet):
    url = f"http://core.invalid:{server.port}"
    host = puppet(server, core_url=url, connect_timeout="300ms")
    host.do("dns", DNS_HANGS)
    host.start().says("the DNS lookup of core.invalid timed out")
    host.do("dns", DNS_FAILS)
    until(lambda: "lookup of core.invalid failed" in host.status()["lastError"])
    host.do("dns", DNS_ANSWERS)
    host.connects()
    host.finish()

    host = puppet(server, core_url=url, connect_timeout="1h", request_timeout="1h")
    host.do("dns", DNS_HANGS)
    assert host.start().ask("shutdown", 200)[0] == OK
    host.finish()


def test_a_lookup_slower_than_the_connect_timeout_still_connects(server, puppet):
    host = puppet(server, core_url=f"http://core.invalid:{server.port}", connect_timeout="300ms")
    host.do("dns", DNS_IS_SLOW)
    host.start().connects()


def test_running_out_of_threads(server, puppet):
    host = puppet(server, state_dir="off")
    host.do("register", "once")
    host.do("register_body", "body")
    for threads in (0, 1):
        host.do("threads_left", threads)
        code, message = host.ask("start")
        assert code == ERR_SYSTEM and "thread" in message
    host.do("threads_left", 2)
    host.start().accept("once")
    host.do("hook", "once")

    server.answer = always(order("once", "stopping", 2), order("body", "running", 1))
    server.reports("body", "failed", 0)
    server.next_beats(2)
    assert len(host.said("error")) == 2 and host.ask("hook_calls")[0] == 0

    host.do("threads_left", -1)
    server.reports("body", "running", 1)
    until(lambda: host.ask("hook_calls")[0] == 1)
    host.finish()


def test_a_stop_hook_gets_the_next_thread_before_a_start(server, puppet):
    host = puppet(server).start("once", bodies=["a body"])
    host.accept("once")
    host.do("hook", "once")
    host.do("threads_left", 0)
    server.answer = always(order("a body", "running", 1), order("once", "stopping", 2))
    server.reports("once", "stopping", 2)
    host.do("threads_left", 1)
    until(lambda: host.ask("hook_calls")[0] == 1)
    server.next_beats(1)
    server.reports("a body", "failed", 0)


def test_thousands_of_stop_hooks(server, launch):
    case = "every_hook_runs_however_short_the_budget"
    launch(server, build("tests/c/crowd.c", flags=("-O2",)), case).succeeds(120)


@pytest.mark.parametrize("fail_fast", ["no", "yes"])
@pytest.mark.glibc
def test_start_from_a_constructor_under_dlopen(fail_fast, server, launch):
    plugin = build("tests/c/plugin.c", flags=("-shared", "-fPIC"))
    code = f"import ctypes; ctypes.CDLL({str(plugin)!r}); input()"
    launch(server, sys.executable, "-c", code, fail_fast=fail_fast).prints("start gave 0")
    server.next_beats(2)


def test_no_variable_is_read_after_the_start(https, pki, puppet):
    settings = {"core_url": f"https://core.invalid:{https.port}", "ca_file": pki / "ca.pem"}
    host = puppet(https, flags=(), **settings).start(bodies=["again"])
    before = host.ask("variables_read")[0]
    host.connects()
    https.close_connections()
    until(lambda: len(https.connections) == 2)
    host.more_beats(2)
    assert host.ask("variables_read")[0] == before > 0


def assert_no_burst(beats):
    # Summed, since a busy machine can delay one beat towards the next.
    assert sum(b.at - a.at for a, b in pairwise(beats)) > (len(beats) - 1) / 2


def test_a_wall_clock_step_causes_no_stall_and_no_burst(server, puppet):
    host = puppet(server).start("once")
    host.accept("once")
    for step in (86_400, -86_400, -2_000_000_000):
        host.do("clock_step", step)
        host.do("write_numbered", "once", 1, 1)
        assert_no_burst(server.next_beats(3))
    assert server.messages("once") == ["0"] * 3 and not host.said("error")


def test_being_suspended_causes_no_stall_and_no_burst(server, puppet):
    host = puppet(server).start()
    host.connects()
    host.process.send_signal(signal.SIGSTOP)
    time.sleep(4)  # The suspension itself: long enough to miss several beats.
    seen = len(server.beats)
    host.process.send_signal(signal.SIGCONT)
    until(lambda: len(server.beats) >= seen + 4)
    assert_no_burst(server.beats[seen : seen + 4])


def test_a_beat_that_fell_due_during_a_suspension_goes_at_once(server, puppet):
    interval = 5
    host = puppet(server, heartbeat_interval=f"{interval}s").start()
    host.connects()
    host.process.send_signal(signal.SIGSTOP)
    time.sleep(interval)  # The suspension itself.
    seen, resumed = len(server.beats), time.monotonic()
    host.process.send_signal(signal.SIGCONT)
    until(lambda: len(server.beats) > seen)
    assert server.beats[seen].at - resumed < interval / 2
