"""Every way of stopping a worker: from any thread, twice, cancelled, or by a signal."""

from __future__ import annotations

import asyncio
import logging
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

import pytest

from harness import PATIENCE, until
from harness.devcore import Devcore
from harness.programs import Program
from harness.server import Server
from libsynapsys import StopSignal, Synapsys, outside_run

Script = Callable[..., Program]

# Once a line arrives, a thread other than the main one takes the signal.
SIGNAL_A_THREAD = """
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def take(number):
            input()
            signal.pthread_kill(threading.get_ident(), number)
        def signal_a_thread(number):
            threading.Thread(target=take, args=[number], daemon=True).start()
"""


def test_run_forever_sees_a_signal_that_another_thread_took(script: Script) -> None:
    with Server() as server:
        code = f"{SIGNAL_A_THREAD}\n        signal_a_thread(signal.SIGTERM), worker.run_forever()"
        program = script(code, **server.settings)
        server.next_beats(2)
        program.send_line()
        program.succeeds()


@pytest.mark.parametrize("call", ["worker.start()", "asyncio.run(worker.start_async())"])
def test_a_start_sees_a_signal_that_another_thread_took(call: str, script: Script) -> None:
    with Server() as server:
        server.health = None
        code = f"{SIGNAL_A_THREAD}\n        signal_a_thread(signal.SIGINT), {call}"
        program = script(code, fail_fast="yes", request_timeout="1h", **server.settings)
        until(lambda: server.health_checks)
        program.send_line()
        assert program.exit_code() == -signal.SIGINT


@pytest.mark.parametrize("ending", ["worker.stop()", "pass", "asyncio.run(worker.stop_async())"])
def test_a_stop_sees_a_signal_that_another_thread_took(
    ending: str, core: Devcore, script: Script
) -> None:
    code = f"""{SIGNAL_A_THREAD}
        worker.register_endless(lambda: time.sleep(3600), name="deaf")
        worker.start(), input(), signal_a_thread(signal.SIGINT)
        {ending}
    """
    program = script(code, shutdown_timeout="1h")
    core.start("deaf")
    program.send_line()
    core.settles("deaf", "stopping")
    program.send_line()
    assert program.exit_code() == (0 if ending == "pass" else -signal.SIGINT)


def test_a_stop_that_was_interrupted_waits_when_called_again(core: Devcore, script: Script) -> None:
    program = script("""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        release = threading.Event()
        worker.register_endless(lambda: release.wait(), name="slow")
        worker.start(), input()
        try:
            worker.stop("1h")
        except KeyboardInterrupt:
            threading.Timer(0.2, release.set).start()
            print(worker.stop().status()["phase"], worker.processes[0].current_state)
    """)
    core.start("slow")
    program.send_line()
    core.settles("slow", "stopping")
    program.process.send_signal(signal.SIGINT)
    program.succeeds()
    assert program.stdout.split() == ["stopped", "idle"]


def test_a_stop_that_timed_out_waits_when_called_again(core: Devcore, worker: Synapsys) -> None:
    release = threading.Event()
    worker.register_endless(lambda: release.wait(), name="slow")

    async def main() -> None:
        await worker.start_async()
        await asyncio.to_thread(core.start, "slow")
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(worker.stop_async(), 0.05)
        asyncio.get_running_loop().call_later(0.2, release.set)
        await worker.stop_async()
        assert worker.status()["phase"] == "stopped"

    asyncio.run(main())
    assert core.process("slow")["currentState"] == "idle"


@pytest.mark.parametrize(
    "ending",
    ["asyncio.run(with_call())", "asyncio.new_event_loop().run_until_complete(with_block())"],
)
def test_a_cancelled_stop_lets_a_job_clean_up_and_resume(
    ending: str, core: Devcore, script: Script
) -> None:
    code = f"""
        async def after_stop():
            print("after", asyncio.get_running_loop() is loop)
        @worker.endless(after_stop=after_stop)
        async def job():
            print("began")
            try:
                await asyncio.Event().wait()
            finally:
                main.cancel()
                await asyncio.sleep(0.3)
                print("cleaned")
        async def serve():
            global main, loop
            main, loop = asyncio.current_task(), asyncio.get_running_loop()
            await asyncio.to_thread(input)
        async def with_call():
            await worker.start_async()
            await serve()
            await worker.stop_async()
        async def with_block():
            async with worker:
                await serve()
        try:
            {ending}
        except asyncio.CancelledError:
            print("cancelled")
    """
    program = script(code)
    core.start("job")
    program.prints("began")
    program.send_line()
    program.succeeds()
    assert program.stdout.splitlines() == ["began", "cleaned", "after True", "cancelled"]
    assert core.process("job")["currentState"] == "idle"
    script(code).prints("began")


@pytest.mark.parametrize("place", ["body", "async body", "task", "on_stop", "after_stop"])
def test_a_stop_from_outside_run_does_not_wait_for_its_own_run(
    place: str, core: Devcore, worker: Synapsys
) -> None:
    returned = threading.Event()

    def stop() -> None:
        with outside_run():
            worker.stop()
        returned.set()

    async def stop_and_note() -> None:
        await worker.stop_async()
        returned.set()

    async def stop_async() -> None:
        # The stop cancels this body, perhaps before the task's result has reached it.
        with outside_run():
            stopping = stop_and_note()
            await (asyncio.create_task(stopping) if place == "task" else stopping)

    if place.endswith("stop"):
        worker.register_endless(lambda signal: signal.wait(), name="job", **{place: stop})
    else:
        worker.register_endless(stop if place == "body" else stop_async, name="job")
    worker.start()
    if place.endswith("stop"):
        core.start("job")
    core.command("job", "stopping" if place.endswith("stop") else "running")
    assert returned.wait(PATIENCE)
    # A call that had waited would have returned only once the budget was spent.
    assert worker.stop().processes[0].current_state == "idle"
    assert core.process("job")["currentState"] == "idle"


@pytest.mark.parametrize("author", ["worker", "job", "application"])
def test_a_stop_from_a_log_handler_does_not_wait_for_that_handler(
    author: str, core: Devcore, stack: ExitStack
) -> None:
    returned = threading.Event()
    trigger = '[Synapsys] process "job" started' if author == "worker" else author

    class Stopping(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.getMessage() == trigger:
                with outside_run():
                    worker.stop()
                returned.set()

    logger = logging.Logger("stopping")
    logger.addHandler(Stopping())
    settings = {"heartbeat_interval": "1s", "shutdown_timeout": "1h", **core.settings}
    worker = Synapsys(worker_name="w", logger=logger, **settings)
    began = threading.Event()

    @worker.endless
    def job(stop: StopSignal) -> None:
        began.set()
        logger.info("job")
        stop.wait()
        logger.info("cleaning up")

    worker.start()
    until(core.processes)
    core.command("job", "running")
    assert began.wait(PATIENCE)
    threading.Thread(target=logger.info, args=["application"], daemon=True).start()
    assert returned.wait(PATIENCE)
    assert worker.stop().processes[0].current_state == "idle"


def test_the_status_during_a_stop_and_after_it(core: Devcore, worker: Synapsys) -> None:
    release = threading.Event()
    worker.register_endless(lambda: release.wait(), name="slow")
    worker.start()
    core.start("slow")
    threading.Thread(target=worker.stop).start()
    until(lambda: worker.status()["phase"] == "stopping")
    worker.register_endless(lambda: None, name="late")
    worker.remove("late")
    assert worker.status()["phase"] == worker.processes[0].current_state == "stopping"
    release.set()
    status = worker.stop().status()
    assert status["phase"] == "stopped" and status["processes"][0]["runs"] == 1
    assert worker.start().status()["phase"] == "started"


@pytest.mark.parametrize("steps", ["again", "again restart", "restart again", "remove restart add"])
def test_a_process_that_is_registered_again_never_runs_beside_its_old_run(
    steps: str, core: Devcore, stack: ExitStack
) -> None:
    release, overlaps = threading.Event(), []
    quick = {"heartbeat_interval": "1s", "prompt_reports": True, **core.settings}
    worker = Synapsys(worker_name="w", state_dir="off", **quick)
    stack.callback(worker.stop)
    stack.callback(release.set)
    worker.register_progressive(lambda: release.wait(), name="job")
    worker.start()
    core.start("job")
    for step in steps.replace("again", "remove add").split():
        if step == "remove":
            worker.remove("job")
        elif step == "add":
            worker.register_progressive(lambda: overlaps.append(not release.is_set()), name="job")
        else:
            worker.stop("200ms").start().stop("200ms").start()
    core.command("job", "running")
    worker.register_progressive(lambda: None, name="other")
    core.start("other", then="idle")
    release.set()
    core.settles("job", "idle")
    core.start("job", then="idle")
    assert overlaps and not any(overlaps)


def test_removals_take_no_longer_than_registrations(worker: Synapsys) -> None:
    names = [f"job-{number}" for number in range(10_000)]
    worker.start()
    began = time.thread_time()
    for name in names:
        worker.register_endless(lambda: None, name=name)
    registered = time.thread_time()
    for name in reversed(names):
        worker.remove(name)
    assert time.thread_time() - registered < 2 * (registered - began)


def test_a_signal_handler_waits_even_if_it_has_interrupted_logging(
    core: Devcore, script: Script
) -> None:
    program = script("""
        import signal

        @worker.endless
        def job(stop):
            stop.wait()
            time.sleep(0.2)

        class Interrupted(logging.Handler):
            def emit(self, record):
                signal.raise_signal(signal.SIGTERM)

        signal.signal(signal.SIGTERM, lambda *_: print(worker.stop().status()["phase"]))
        logger = logging.Logger("application")
        logger.addHandler(Interrupted())
        worker.start()
        input()
        logger.warning("anything")
    """)
    core.start("job")
    program.send_line()
    program.succeeds()
    assert program.stdout == "stopped\n"


def test_a_later_stop_waits_for_a_job_that_outlived_the_first(
    core: Devcore, worker: Synapsys
) -> None:
    may_end = threading.Event()
    worker.register_endless(lambda: may_end.wait(), name="job")
    worker.start()
    core.start("job")
    assert worker.stop("200ms").stop("200ms").processes[0].current_state == "stopping"
    threading.Timer(0.2, may_end.set).start()
    assert worker.stop("1h").processes[0].current_state == "idle"
