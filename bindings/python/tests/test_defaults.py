"""With no optional setting, a start runs once and Core learns how it ended."""

import asyncio
import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import until
from harness.server import Server, always, by_name, order
from libsynapsys import Synapsys
from libsynapsys.testing import run_job

CUT_SHORT = "cut short by the worker's shutdown"


@pytest.fixture
def server(stack):
    return stack.enter_context(Server())


def mocked(server, **settings):
    return Synapsys(worker_name="w", heartbeat_interval="1s", **server.settings, **settings)


def poll(condition):
    while not condition():
        time.sleep(0.005)


async def swallows_the_cancellation(_):
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.Event().wait()


async def awaits_the_signal(stop):
    await stop.wait_async()


WAYS_TO_LEARN = {
    "requested": lambda stop: poll(lambda: stop.requested),
    "stop_reason": lambda stop: poll(lambda: stop.stop_reason),
    "is_stop_requested": lambda stop: poll(stop.is_stop_requested),
    "raise_if_requested": lambda stop: poll(stop.raise_if_requested),
    "wait": lambda stop: stop.wait(),
    "wait_async": lambda stop: asyncio.run(stop.wait_async()),
    "event.is_set": lambda stop: poll(stop.event.is_set),
    "event.isSet": lambda stop: poll(stop.event.isSet),
    "event.wait": lambda stop: stop.event.wait(),
    "awaits the signal": awaits_the_signal,
    "is cancelled": lambda _: asyncio.sleep(600),
    "swallows the cancellation": swallows_the_cancellation,
}


@pytest.mark.parametrize("stopper", ["shutdown", "operator"])
def test_a_job_that_learns_of_the_stop_fails_only_at_a_shutdown(stopper, core, worker):
    for name, job in WAYS_TO_LEARN.items():
        worker.register_progressive(job, name=name)
    unblocked = threading.Event()
    worker.register_progressive(lambda: unblocked.wait(), name="hook", on_stop=unblocked.set)
    worker.register_endless(lambda stop: stop.wait(), name="endless")
    names = [*WAYS_TO_LEARN, "hook"]
    worker.start()
    for desired, state in [("running", "running"), ("stopping", "idle")]:
        if desired == "running" or stopper == "operator":
            for name in [*names, "endless"]:
                core.command(name, desired)
            for name in [*names, "endless"]:
                core.settles(name, state)
    worker.stop()
    states = {it["name"]: it["currentState"] for it in core.processes()}
    expected = "failed" if stopper == "shutdown" else "idle"
    assert states == {**dict.fromkeys(names, expected), "endless": "idle"}
    for name in names:
        assert (CUT_SHORT in "".join(core.messages(name)[-1:])) == (stopper == "shutdown")


def test_a_job_that_finishes_without_learning_of_a_shutdown_is_idle(core, worker):
    began, was_told, signals, after = [], threading.Event(), [], []

    def unaware(stop):
        signals.append(stop)
        assert not (stop.requested or stop.wait(0) or stop.event.is_set())
        began.append(True)
        was_told.wait()

    async def never_yields(stop):
        unaware(stop)

    worker.register_progressive(unaware, name="polled before")
    worker.register_progressive(never_yields, name="async")
    worker.register_progressive(
        lambda stop: unaware(stop) or after.append(stop),
        name="told afterwards",
        after_stop=lambda: after.append(after[0].requested),
    )
    # Stops come in the order of registration, so this one's is the last.
    worker.register_endless(lambda: was_told.wait(), name="witness", on_stop=was_told.set)
    worker.start()
    for process in worker.processes:
        core.command(process.name, "running")
    core.settles("witness", "running")
    until(lambda: len(began) == 3)
    worker.stop()
    assert [it["currentState"] for it in core.processes()] == ["idle"] * 4
    assert all(signal.requested for signal in signals) and after[1] is True


@pytest.mark.parametrize("state_dir", [None, "off"])
def test_many_starts_share_the_beat_that_precedes_their_bodies(state_dir, server):
    answered, began = [], []

    def leisurely(exchange):
        time.sleep(0.2)
        answered.append(time.monotonic())
        by_name(exchange)

    server.script = [by_name, leisurely]
    worker = mocked(server, state_dir=state_dir)
    for number in range(30):
        worker.register_progressive(lambda: began.append(time.monotonic()), name=f"once-{number}")
    with worker:
        until(lambda: len(began) == 30)
    # On a busy machine, starts that miss the beat get another.
    totals = [sum(entry["ackToken"] for entry in beat.body["processes"]) for beat in server.beats]
    assert len(set(totals) - {0}) < 15
    assert answered[0] <= min(began)


def test_a_start_that_waits_for_core_is_still_run_at_a_shutdown(server, stack):
    release, ran = threading.Event(), []
    stack.callback(release.set)
    server.script = [by_name, lambda exchange: (release.wait(), by_name(exchange))]
    worker = mocked(server)
    worker.register_progressive(lambda stop: ran.append(stop.wait()) or release.set(), name="once")
    with worker:
        until(lambda: len(server.beats) == 2)
    assert ran == [True]
    server.reports("once", "failed", 1)


def test_a_sibling_stands_by_as_connected_unless_the_record_is_off(server):
    with mocked(server) as owner:
        until(lambda: server.beats)
        with mocked(server) as sibling, mocked(server, state_dir="off") as apart:
            until(lambda: sibling.status()["phase"] == "standby")
            assert sibling.is_started and sibling.status()["connected"]
            until(lambda: len(server.connections) == 2)
            assert apart.status()["phase"] == owner.status()["phase"] != "standby"
            owner.stop()
            until(lambda: sibling.status()["phase"] == apart.status()["phase"])


def test_a_forked_child_stands_by_until_its_parent_stops(core, script):
    program = script("""
        import warnings
        warnings.simplefilter("ignore")
        def becomes(is_standby):
            while (worker.status()["phase"] == "standby") != is_standby:
                time.sleep(0.01)
        worker.register_endless(lambda stop: (print("in", role), stop.wait()), name="a")
        role, (reader, writer) = "parent", os.pipe()
        worker.start(), input()
        if os.fork():
            os.read(reader, 1), worker.stop(), os.wait()
        else:
            role = "child"
            worker.start(), becomes(True), os.write(writer, b"!"), input()
    """)
    core.start("a")
    program.prints("in parent")
    program.send_line()
    program.prints("in child")
    program.send_line()
    program.succeeds()


def a_users_test(server):
    """Its mock gives the same token and run id each time."""
    ran, worker = [], mocked(server)
    server.answer = always(order("job", "running", 1))
    server.beats.clear()
    worker.register_progressive(lambda: ran.append(True), name="job")
    with worker:
        until(lambda: ran, "the job")
        server.reports("job", "idle", 1)
    return len(ran)


def test_a_suite_with_a_mock_core_works_twice_and_in_parallel(stack):
    servers = [stack.enter_context(Server()) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        for _ in range(2):
            assert list(pool.map(a_users_test, servers)) == [1, 1, 1]


def test_a_rehearsal_writes_no_file(monkeypatch, state_home, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert run_job(lambda: print("hello")).output == ["hello"]
    assert os.listdir(tmp_path) == os.listdir(state_home) == []
