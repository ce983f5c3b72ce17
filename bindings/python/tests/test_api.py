"""Settings, registration and the life of a worker."""

import asyncio
import functools
import logging
import socket
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import pytest

from harness import TOKEN, until
from libsynapsys import (
    ProcessState,
    ProcessType,
    RegisteredProcess,
    RunOutcome,
    StopRequested,
    StopSignal,
    Synapsys,
    SynapsysConfigError,
    SynapsysStartupError,
)


def test_keywords_beat_the_environment_and_durations_take_three_forms(monkeypatch):
    for name, value in [("HOST", "env"), ("WORKER_NAME", "env"), ("CORE_TOKEN", TOKEN)]:
        monkeypatch.setenv(f"SYNAPSYS_{name}", value)
    config = Synapsys(
        host="keyword",
        worker_name=None,
        heartbeat_interval=2000,
        connect_timeout=timedelta(seconds=1.5),
        request_timeout="250MS",
        shutdown_timeout=0,
        ca_file=Path("ca.pem"),
    ).config
    expected = {
        "host": "keyword",
        "worker_name": "env",
        "framework": "python",
        "heartbeat_interval": 2,
        "connect_timeout": 1.5,
        "request_timeout": 0.25,
        "shutdown_timeout": 0,
        "ca_file": "ca.pem",
        "fail_fast": False,
    }
    assert {key: config[key] for key in expected} == expected
    assert TOKEN not in repr(config)


@pytest.mark.parametrize("number", [5, 0.5, 99])
def test_a_small_bare_number_is_refused_with_what_to_write(number):
    advice = f'timeout={number} is ambiguous: write "{number}s" for seconds or "{number}ms"'
    with pytest.raises(SynapsysConfigError, match=f"shutdown_{advice}"):
        Synapsys(shutdown_timeout=number)
    with pytest.raises(SynapsysConfigError, match=f" {advice}"):
        Synapsys().stop(number)
    assert Synapsys(shutdown_timeout=f"{number}s").config["shutdown_timeout"] == number
    assert Synapsys(shutdown_timeout=100).config["shutdown_timeout"] == 0.1


@pytest.mark.parametrize("duration", ["1ms", "1001ms", "10s", "10m", timedelta(milliseconds=5)])
@pytest.mark.parametrize("state_dir", [None, "off", "a folder"])
def test_a_config_can_be_passed_back(duration, state_dir):
    config = Synapsys(
        shutdown_timeout=duration, heartbeat_interval="2m", state_dir=state_dir
    ).config
    assert Synapsys(**config).config == config
    assert Synapsys(request_timeout=config["heartbeat_interval"]).config["request_timeout"] == 120


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("core_ulr", None),
        ("core_url", "ftp://core"),
        ("heartbeat_interval", 5),
        ("heartbeat_interval", "5"),
        ("request_timeout", True),
        ("request_timeout", -1),
        ("request_timeout", float("nan")),
        ("worker_name", ["a"]),
        ("worker_name", "a\0b"),
        ("worker_name", "\udc80"),
        ("logger", "a name"),
    ],
)
def test_a_bad_setting_is_named_in_the_constructor_even_when_disabled(keyword, value):
    with pytest.raises(SynapsysConfigError, match=keyword):
        Synapsys(enabled=False, **{keyword: value})


def test_a_bad_variable_is_named_in_the_constructor_and_a_missing_setting_at_start(monkeypatch):
    with pytest.raises(SynapsysConfigError, match=r"core_url .* is required"):
        Synapsys(worker_name="w").start()
    monkeypatch.setenv("SYNAPSYS_FAIL_FAST", "perhaps")
    with pytest.raises(SynapsysConfigError, match="SYNAPSYS_FAIL_FAST"):
        Synapsys()


def test_registration_returns_the_function_and_keeps_the_order():
    worker = Synapsys()

    def one(stop, retries=3):
        pass

    assert worker.endless(one) is one
    assert worker.progressive(name=" two ")(one) is one
    worker.register_endless(functools.partial(one, retries=1), name="three", on_stop=print)
    assert [process.name for process in worker.processes] == ["one", "two", "three"]
    idle = RegisteredProcess("two", ProcessType.PROGRESSIVE, ProcessState.IDLE, 0, None)
    assert worker.processes[1] == idle


def test_a_snapshot_shows_the_last_outcome_and_a_resume_that_is_due(core, stack, tmp_path):
    quick = {"heartbeat_interval": "1s", "prompt_reports": True}
    worker = Synapsys(worker_name="test", state_dir=tmp_path, **quick, **core.settings)
    stack.callback(worker.stop)
    worker.register_progressive(lambda: 1 / 0, name="report")
    worker.register_endless(lambda stop: stop.wait(), name="ticker")
    assert [(it.last_outcome, it.resume_due) for it in worker.processes] == [(None, False)] * 2
    worker.start()
    core.start("report", then="failed")
    core.start("ticker", then="running")
    run_id = worker.status()["processes"][0]["lastOutcome"]["runId"]
    failure = RunOutcome(run_id, "failed", "ZeroDivisionError: division by zero")
    assert run_id and worker.processes[0].last_outcome == failure
    worker.stop()

    # This one never answers, so the resume stays due.
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    settings = core.settings | {"core_url": f"http://127.0.0.1:{silent.getsockname()[1]}"}
    later = Synapsys(worker_name="test", state_dir=tmp_path, **settings)
    stack.callback(later.stop, 0)
    later.register_progressive(lambda: None, name="report")
    later.register_endless(lambda stop: stop.wait(), name="ticker")
    later.start()
    until(lambda: [it.resume_due for it in later.processes] == [False, True])
    assert later.processes[0].last_outcome == failure


def test_a_snapshot_counts_runs(core, worker):
    def counts():
        (process,) = worker.processes
        return process.runs, process.failures, process.last_duration_ms

    codes = [1, 0]
    worker.register_progressive(lambda: time.sleep(0.05) or sys.exit(codes.pop()), name="job")
    assert counts() == (0, 0, None)
    worker.start()
    core.start("job", then="idle")
    core.start("job", then="failed")
    runs, failures, duration = counts()
    assert (runs, failures) == (2, 1) and duration >= 50


@pytest.mark.parametrize(
    ("body", "options", "words"),
    [
        (lambda: 0, {"name": None}, "needs a name"),
        (lambda: 0, {"name": "taken"}, "already registered"),
        (lambda: 0, {"name": " "}, "blank"),
        (lambda: 0, {"name": "é" * 128}, "255 bytes"),
        (lambda: 0, {"on_stop": lambda why: 0}, "on_stop"),
        (lambda a, b: 0, {}, "one StopSignal"),
        (lambda *a: 0, {}, "one StopSignal"),
        (lambda *, a: 0, {}, "one StopSignal"),
        (lambda: (yield), {}, "generator"),
        ("name", {}, "callable"),
    ],
)
def test_a_bad_registration_is_refused(body, options, words):
    worker = Synapsys()
    worker.register_endless(lambda: 0, name="taken")
    with pytest.raises(SynapsysConfigError, match=words):
        worker.register_endless(body, **{"name": "new", **options})
    assert len(worker.processes) == 1


def test_a_stop_signal_works_on_its_own():
    stop = StopSignal("a")
    stop.raise_if_requested()
    assert not (stop.requested or stop.wait(0) or asyncio.run(stop.wait_async(0)))

    async def wait_for_another_thread():
        asyncio.get_running_loop().call_soon(threading.Thread(target=stop.event.set).start)
        return await stop.wait_async()

    assert asyncio.run(wait_for_another_thread()) and stop.is_stop_requested()
    with pytest.raises(StopRequested, match="'a'"):
        stop.throw_if_cancelled()


def test_a_disabled_worker_does_nothing():
    threads = threading.active_count()
    with Synapsys(enabled=False) as worker:
        assert not worker.is_started and threading.active_count() == threads


def test_fail_fast_raises_and_the_start_can_be_tried_again(core):
    worker = Synapsys(worker_name="w", fail_fast=True, **core.settings)
    core.kill()
    with pytest.raises(SynapsysStartupError, match=core.url):
        worker.start()
    assert not worker.is_started
    core.up()
    with worker:
        assert worker.is_started


def test_start_again_after_stop(core, worker, caplog):
    caplog.set_level(logging.INFO)
    run_ids = []
    worker.register_endless(lambda stop: run_ids.append(stop.run_id) or stop.wait(), name="a")
    for count in (1, 2):
        assert worker.start() is worker.start() is worker and worker.is_started
        if count == 1:  # The second run is this one, resumed.
            core.start("a")
        until(lambda count=count: len(run_ids) == count)
        assert run_ids[-1] == core.process("a")["runId"]
        assert worker.stop() is worker.stop() is worker and not worker.is_started
        assert core.process("a")["currentState"] == worker.processes[0].current_state == "idle"
        assert caplog.messages.count('[Synapsys] process "a" stopped') == count
    assert core.process("a")["framework"] == "python"


@pytest.mark.parametrize("state_dir", [None, "off"])
def test_a_straggler_is_named_and_never_overlaps_a_later_run(state_dir, core, stack, caplog):
    release, runs = threading.Event(), []
    quick = {"heartbeat_interval": "1s", "prompt_reports": True}
    worker = Synapsys(worker_name="w", state_dir=state_dir, **quick, **core.settings)
    stack.callback(worker.stop)
    worker.register_endless(lambda: runs.append(1) or release.wait(), name="deaf")
    worker.start()
    core.start("deaf")
    worker.stop(timedelta(seconds=2))
    assert any('"deaf" did not stop' in message for message in caplog.messages)

    worker.start()
    core.command("deaf", "running")
    worker.register_progressive(lambda: 0, name="registered late")
    if state_dir == "off":
        core.start("registered late", then="idle")
    else:
        until(lambda: worker.status()["phase"] == "standby")
    assert len(runs) == 1
    release.set()
    core.settles("deaf", "idle")
    assert len(runs) == 2


def test_a_job_may_stop_its_own_worker(core, worker):
    worker.register_progressive(lambda: worker.stop("1h"), name="quit")
    core_saw_it = threading.Thread(target=core.start, args=("quit", "idle"))
    core_saw_it.start()
    serving = threading.Thread(target=worker.run_forever)
    serving.start()
    serving.join()
    core_saw_it.join()
    assert worker.processes[0].ack_token == 1 and not worker.is_started


def test_a_stuck_log_handler_holds_up_no_command(core):
    release = threading.Event()
    logger = logging.Logger("stuck")
    logger.addFilter(lambda _: release.wait())
    worker = Synapsys(worker_name="w", heartbeat_interval="1s", logger=logger, **core.settings)
    worker.register_endless(lambda stop: stop.wait(), name="a")
    worker.start()
    core.start("a")
    worker.stop("2s")
    assert core.process("a")["currentState"] == "idle"
    release.set()
