"""A worker with no optional setting. test_default_folder.py has where its record goes."""

import json
import os
import threading
import time

import pytest

from harness import SHUT_DOWN, until
from harness.programs import OK, TIMEOUT
from harness.server import always, by_name, hang, order, status

CUT_SHORT = "cut short by the worker's shutdown"
EVENT_BEGIN = 8
DISK_HANGS, DISK_IS_SLOW = 2, 3


def crash(host):
    host.process.kill()
    host.exit_code()


def on_record(state_home, name):
    """The last line for a process."""
    texts = [path.read_text() for path in state_home.glob("synapsys/*.record")]
    entries = [json.loads(line) for text in texts for line in text.split("\n")[1:-1]]
    return next((it for it in reversed(entries) if it["name"] == name), {})


def hold_replies(server):
    """After the next reply, Core answers only once the event that this returns is set."""
    may_answer = threading.Event()
    server.script = [by_name]
    server.answer = lambda exchange: may_answer.wait(30) and by_name(exchange)
    return may_answer


def test_work_may_begin_only_once_core_has_answered(server, puppet):
    may_answer = hold_replies(server)
    host = puppet(server, heartbeat_interval="1h").start("once")
    host.do("reserve", "once", 30_000), host.do("confirm", "once")
    assert host.ask("wait_to_begin", "once", 0)[0] == TIMEOUT
    server.reports("once", "running", 1)
    may_answer.set()
    assert host.do("event_of_kind", EVENT_BEGIN) == "once"
    assert host.ask("wait_to_begin", "once", 0)[0] == OK
    assert len(server.beats) == 2


def test_work_begins_anyway_if_core_hangs(server, puppet):
    server.script, server.answer = [by_name], hang
    host = puppet(server, heartbeat_interval="1h", request_timeout="1h").start("once")
    host.do("reserve", "once", 30_000), host.do("confirm", "once")
    assert host.ask("wait_to_begin", "once", -1)[0] == OK


def test_core_hears_of_a_start_only_once_it_is_on_record(server, puppet, state_home):
    host = puppet(server, heartbeat_interval="1h")
    host.do("disk", DISK_IS_SLOW)
    host.start(bodies=["once"])
    server.reports("once", "running", 1)
    assert on_record(state_home, "once")


def test_a_named_folder_costs_no_extra_beat(server, puppet, tmp_path):
    host = puppet(server, heartbeat_interval="1h", state_dir=tmp_path).start("once")
    host.accept("once"), host.do("complete", "once"), host.finish()
    assert len(server.beats) == 2, "only the first and the final beat"


@pytest.mark.parametrize("verb", ["register", "register_body"])
def test_a_thousand_starts_cost_one_extra_beat(verb, server, puppet):
    host = puppet(server, heartbeat_interval="1h", log_level="warning", flags=())
    for number in range(1000):
        host.do(verb, f"once-{number}")
    began = time.monotonic()
    host.start().do("accept_and_leave", 1000 if verb == "register" else 0)
    until(lambda: all(it["ackToken"] for it in host.status()["processes"]))
    until(lambda: host.counter("beats") >= 2)
    # The beat waits 0.7 s at most, so on a busy machine the threads that miss it get another.
    late = 0 if verb == "register" else (time.monotonic() - began) // 0.7
    assert len(server.beats) <= 2 + late


def test_an_extra_beat_does_not_move_the_schedule(server, puppet):
    host = puppet(server, heartbeat_interval="1h").start("once")
    host.connects()
    host.do("uptime_step", 1800)
    host.accept("once")
    server.reports("once", "running", 1)
    host.do("uptime_step", 3600)
    host.do("complete", "once")
    until(lambda: len(server.beats) == 3)


@pytest.mark.parametrize(
    ("learns", "state"),
    [
        ([], "idle"),
        ([("wait_stop", "job", -1)], "failed"),
        ([("hook", "job")], "failed"),
        ([("wait_stop", "job", -1), ("set_stop_seen", "job", 0)], "idle"),
        ([("set_stop_seen", "job", 1)], "failed"),
    ],
)
def test_a_run_has_failed_if_it_learned_of_the_shutdown(learns, state, devcore, puppet):
    host = puppet(devcore).start("job", bodies=["loop"])
    devcore.start("loop"), devcore.command("job", "running"), host.accept("job")
    host.do("request_shutdown")
    devcore.settles("job", "stopping")
    for call in learns:
        host.do(*call)
    host.do("complete", "job"), host.finish()
    assert [devcore.process(name)["currentState"] for name in ("job", "loop")] == [state, "idle"]
    assert devcore.messages("job") == ([SHUT_DOWN, CUT_SHORT] if state == "failed" else [])


def test_a_run_that_an_operator_stopped_is_idle_even_in_a_shutdown(devcore, puppet):
    host = puppet(devcore).start("job")
    devcore.command("job", "running"), host.accept("job")
    devcore.stop("job", then="stopping")
    host.do("request_shutdown"), host.do("wait_stop", "job", -1)
    host.do("complete", "job"), host.finish()
    assert devcore.process("job")["currentState"] == "idle"


def test_a_failure_and_its_reason_outlast_deployments_quietly(devcore, puppet):
    first = puppet(devcore).start("job")
    devcore.command("job", "running"), first.accept("job"), first.do("fail", "job", "no pages")
    devcore.settles("job", "failed"), devcore.stop("job", then="failed"), first.finish()
    for names in (["other"], ["job"], ["job"]):
        later = puppet(devcore).start(*names)
        later.more_beats(2)
        outcome = later.status()["processes"][0]["lastOutcome"]
        later.finish()
        assert not later.said("error") and devcore.process("job")["currentState"] == "failed"
    assert (outcome["result"], outcome["reason"]) == ("failed", "no pages")
    assert devcore.messages("job") == ["no pages"]


def test_a_crash_is_an_error_once(devcore, puppet):
    first = puppet(devcore).start("job")
    devcore.command("job", "running"), first.accept("job"), crash(first)
    for errors in (1, 0):
        later = puppet(devcore).start("job")
        later.more_beats(2), later.finish()
        assert len(later.said("in the middle")) == errors
    assert devcore.process("job")["currentState"] == "failed" and len(devcore.messages("job")) == 1


def test_output_that_dies_with_the_worker_is_owned_up_to(devcore, puppet, state_home):
    first = puppet(devcore).start("job")
    devcore.command("job", "running"), first.accept("job"), devcore.kill()
    first.do("fail", "job", "no pages")
    until(lambda: on_record(state_home, "job").get("unsent")), crash(first)
    devcore.up(), puppet(devcore).start("job")
    [line] = until(lambda: devcore.messages("job"))
    assert "output was lost" in line and line.endswith("no pages")
    until(lambda: not on_record(state_home, "job").get("unsent"))


@pytest.mark.parametrize("was_heard", [False, True])
def test_a_start_is_a_repeat_only_until_core_has_answered(was_heard, server, puppet, state_home):
    mock = always(order("a", "running", 1, 10))
    server.script, server.answer = [mock], mock if was_heard else status(503)
    first = puppet(server).start("a")
    first.accept("a"), first.do("complete", "a"), first.finish()
    assert on_record(state_home, "a").get("heard", False) == was_heard
    between = puppet(server).start("other")
    between.more_beats(1), between.finish()
    server.answer = mock
    second = puppet(server).start("a")
    second.more_beats(2)
    assert second.ask("accept", "a", 0)[0] == (OK if was_heard else TIMEOUT)


def test_a_record_that_core_does_not_know_is_dropped(server, puppet, state_home):
    first = puppet(server).start("once", bodies=["once-loop"])
    first.accept("once"), server.reports("once-loop", "running", 1), crash(first)
    server.answer = always(order("once", "idle", 0, None), order("once-loop", "idle", 0, None))
    second = puppet(server).start("once", bodies=["once-loop"])
    assert "does not know" in second.says("not resumed")
    server.reports("once", "idle", 0)
    until(lambda: on_record(state_home, "once") == {"name": "once"})
    assert second.status()["processes"][0]["lastOutcome"] is None


@pytest.mark.parametrize("has_crashed", [False, True])
@pytest.mark.parametrize("minutes", [14, 16])
def test_a_job_resumes_only_within_15_minutes(minutes, has_crashed, devcore, puppet, state_home):
    first = puppet(devcore).start(bodies=["loop"])
    devcore.start("loop")
    crash(first) if has_crashed else first.finish()
    then = time.time() - minutes * 60
    os.utime(next(state_home.glob("synapsys/*.lock")), (then, then))
    # A resume is reported at once, and needs no second regular beat.
    interval = "1h" if minutes == 14 else "1s"
    second = puppet(devcore, heartbeat_interval=interval).start(bodies=["loop"])
    second.says("resumed" if minutes == 14 else "over 15 minutes ago")
    second.connects()
    devcore.settles("loop", "running" if minutes == 14 else "failed" if has_crashed else "idle")


def test_a_job_that_kills_its_program_at_once_ends_failed_on_a_slow_disk(devcore, puppet):
    def launch():
        host = puppet(devcore)
        host.do("disk", DISK_IS_SLOW), host.do("register_body", "dies")
        host.process.stdin.write(b"start\n"), host.process.stdin.flush()
        return host

    first = launch()
    devcore.command("dies", "running")
    assert [first.exit_code()] + [launch().exit_code() for _ in range(3)] == [3] * 4
    launch().says("three times")
    devcore.settles("dies", "failed")


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_owner_without_the_job_neither_hides_its_crash_nor_makes_it_recent(
    is_killed, devcore, puppet, state_home
):
    first = puppet(devcore).start(bodies=["loop"])
    devcore.start("loop"), crash(first)
    if is_killed:
        os.utime(next(state_home.glob("synapsys/*.lock")), (0, 0))
    between = puppet(devcore).start("other")
    between.more_beats(2)
    crash(between) if is_killed else between.finish()
    puppet(devcore).start(bodies=["loop"])
    devcore.settles("loop", "failed")
    assert "in the middle" in until(lambda: devcore.messages("loop"))[0]


def test_a_start_that_stays_reserved_costs_no_further_beats(server, puppet):
    host = puppet(server, heartbeat_interval="2s").start("once-a", "once-b")
    host.do("reserve", "once-a", 30_000), host.do("reserve", "once-b", 30_000)
    host.do("confirm", "once-a")
    server.next_beats(4)
    assert server.beats[4].at - server.beats[0].at > 5


def test_a_job_never_resumes_without_core(server, puppet):
    first = puppet(server).start(bodies=["once"])
    server.reports("once", "running", 1), crash(first)
    server.answer = status(503)
    second = puppet(server).start(bodies=["once"])
    second.more_beats(1), second.do("uptime_step", 60), second.more_beats(2)
    assert not second.said("resumed")
    second.do("clock_step", 16 * 60)
    server.answer = always(order("once", "idle", 1))
    second.says("over 15 minutes ago"), server.reports("once", "failed", 1)


def test_an_idle_owner_touches_its_lock_once_a_minute_and_nothing_else(server, puppet, state_home):
    host = puppet(server).start("a")
    host.connects()
    [lock] = state_home.glob("synapsys/*")
    os.utime(lock, (0, 0))
    host.more_beats(2)
    assert lock.stat().st_mtime == 0
    host.do("uptime_step", 60)
    until(lambda: lock.stat().st_mtime > 0)
    assert list(state_home.glob("synapsys/*")) == [lock] and host.ask("syncs")[0] == 0


def test_a_standby_counts_as_connected(server, puppet):
    puppet(server).start().connects()
    sibling = puppet(server, host="standby").start()
    sibling.connects()
    assert sibling.status()["phase"] == "standby" and sibling.counter("beats") == 0


def test_a_record_that_cannot_be_read_costs_one_message(server, puppet, state_home):
    first = puppet(server).start("once")
    first.accept("once"), first.finish()
    [record] = state_home.glob("synapsys/*.record")
    record.write_text(newer := '{"format": 2}')
    second = puppet(server).start("once")
    second.accept("once"), second.do("complete", "once")
    puppet(server).start().says("standing by")
    second.finish()
    [warning] = second.said("warning")
    assert str(record) in warning and record.read_text() == newer


def test_a_disk_that_hangs_holds_up_no_call_and_no_end_for_long(server, puppet):
    host = puppet(server)
    host.do("disk", DISK_HANGS)
    host.start("once").accept("once")
    host.do("complete", "once")
    assert not host.said("cannot keep the record"), "a call waited until the disk was given up"
    server.reports("once", "idle", 1)
    host.says("cannot keep the record")
