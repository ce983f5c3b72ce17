"""Services that get SIGTERM in the middle of their jobs, as an operator and Core see them."""

import signal
import sys
import textwrap
import time

import pytest

from harness import ROOT, SHUT_DOWN, until
from harness.programs import Program

EXAMPLES = ROOT / "bindings/python/examples"
CUT_SHORT = "cut short by the worker's shutdown"
RESUMED = "[Synapsys] resumed after a restart of the worker"
# What the interpreter and the framework may take to exit, on a busy machine.
EXIT_SECONDS = 2

JOBS_THAT_CLEAN_UP = """
    async def on_the_loop():
        try:
            print("working")
            await asyncio.Event().wait()
        finally:
            print("cleaning up")
            for _ in range(3):
                await asyncio.sleep(0.1)
            print("cleaned up")

    async def in_a_child_task():
        await asyncio.create_task(on_the_loop())

    def on_a_thread(stop):
        try:
            print("working")
            stop.wait()
        finally:
            print("cleaning up")
            time.sleep(0.3)
            print("cleaned up")

    for job in (on_the_loop, in_a_child_task, on_a_thread):
        worker.register_endless(job, name=f"endless_{job.__name__}")
        worker.register_progressive(job, name=f"progressive_{job.__name__}")
"""
PLACES = ["on_the_loop", "in_a_child_task", "on_a_thread"]
ENDLESS = [f"endless_{place}" for place in PLACES]
PROGRESSIVE = [f"progressive_{place}" for place in PLACES]

JOBS_THAT_HANG = """
    @worker.progressive
    async def on_the_loop():
        try:
            print("working")
            await asyncio.Event().wait()
        finally:
            print("cleaning up")
            await asyncio.sleep(3600)

    @worker.progressive
    def on_a_thread(stop):
        try:
            print("working")
            stop.wait()
        finally:
            print("cleaning up")
            time.sleep(3600)
"""

# A service is its worker, its jobs, one of these ways to stop the worker, and what runs that.
OWN_WORKER = """
    from libsynapsys import Synapsys
    worker = Synapsys()
"""
ASYNC_WITH = """
    async def main():
        async with worker:
            await asyncio.Event().wait()
"""
FINALLY = """
    async def main():
        await worker.start_async()
        try:
            await asyncio.Event().wait()
        finally:
            await worker.stop_async()
"""
# The jobs' tasks are cancelled well before the worker hears of a shutdown.
AFTER_OTHER_CLEANUP = """
    async def main():
        async with worker:
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.6)
"""
AIORUN = """
    import aiorun
    aiorun.run(main())
"""
OWN_HANDLER = """
    def cancel_every_task():
        for task in asyncio.all_tasks():
            task.cancel()

    async def serve():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, cancel_every_task)
        with contextlib.suppress(asyncio.CancelledError):
            await main()

    asyncio.run(serve())
"""
SERVICES = {
    "aiorun-async_with": [ASYNC_WITH, AIORUN],
    "aiorun-finally": [FINALLY, AIORUN],
    "aiorun-after_other_cleanup": [AFTER_OTHER_CLEANUP, AIORUN],
    "handler-async_with": [ASYNC_WITH, OWN_HANDLER],
    "handler-finally": [FINALLY, OWN_HANDLER],
    "handler-after_other_cleanup": [AFTER_OTHER_CLEANUP, OWN_HANDLER],
}


@pytest.fixture
def launch(core, stack, tmp_path):
    def launch(*arguments, **settings):
        options = {"cwd": tmp_path, "prompt_reports": "on", **core.settings, **settings}
        return stack.enter_context(Program([sys.executable, *arguments], **options))

    return launch


@pytest.fixture
def launch_service(launch, tmp_path):
    def launch_service(service, jobs, **settings):
        if service == "uvicorn":
            parts = ["from fastapi_app import app, worker", jobs]
            arguments = ["-m", "uvicorn", "--app-dir", EXAMPLES, "--port", "0", "service:app"]
        else:
            parts, arguments = [OWN_WORKER, jobs, *SERVICES[service]], ["service.py"]
        parts = ["import asyncio, contextlib, signal, time", *parts]
        (tmp_path / "service.py").write_text("\n".join(map(textwrap.dedent, parts)))
        return launch(*arguments, **settings)

    return launch_service


def start_all(core, names):
    for name in names:
        core.command(name, "running")
    for name in names:
        core.settles(name, "running")
    until(lambda: all("working" in core.messages(name) for name in names), "the jobs to begin")


def terminate(program, within):
    program.process.send_signal(signal.SIGTERM)
    # uvicorn ends by raising the signal again.
    expected = -signal.SIGTERM if "uvicorn" in program.process.args else 0
    assert program.exit_code(within) == expected, program.stderr
    for complaint in ("Traceback", "never awaited", "never retrieved", "Task was destroyed"):
        assert complaint not in program.stderr


def outcomes(core, names):
    return {name: (core.process(name)["currentState"], core.messages(name)) for name in names}


@pytest.mark.parametrize("service", ["uvicorn", *SERVICES])
def test_jobs_clean_up_and_the_endless_ones_resume(service, core, launch_service):
    program = launch_service(service, JOBS_THAT_CLEAN_UP, shutdown_timeout="5s")
    start_all(core, ENDLESS + PROGRESSIVE)
    terminate(program, within=5)

    whole_job = ["working", "cleaning up", "cleaned up"]
    stopped = dict.fromkeys(ENDLESS, ("idle", [*whole_job, SHUT_DOWN]))
    cut_short = dict.fromkeys(PROGRESSIVE, ("failed", [*whole_job, SHUT_DOWN, CUT_SHORT]))
    assert outcomes(core, ENDLESS + PROGRESSIVE) == stopped | cut_short

    launch_service(service, JOBS_THAT_CLEAN_UP)
    until(lambda: all(core.messages(name).count("working") == 2 for name in ENDLESS), "resumes")
    resumed = dict.fromkeys(ENDLESS, ("running", [*whole_job, SHUT_DOWN, RESUMED, "working"]))
    assert outcomes(core, ENDLESS + PROGRESSIVE) == resumed | cut_short


@pytest.mark.parametrize("service", ["uvicorn", "aiorun-async_with", "handler-finally"])
def test_a_cleanup_that_hangs_gets_the_budget_and_no_more(service, core, launch_service):
    budget, names = 2, ["on_the_loop", "on_a_thread"]
    program = launch_service(service, JOBS_THAT_HANG, shutdown_timeout=f"{budget}s")
    start_all(core, names)
    signalled = time.monotonic()
    terminate(program, within=budget + EXIT_SECONDS)

    # The library keeps part of the budget for its final beat.
    assert time.monotonic() - signalled > budget / 2
    for name in names:
        assert core.messages(name)[:2] == ["working", "cleaning up"]
        assert core.process(name)["currentState"] == "stopping"

    # Only the next launch can know that they never ended.
    launch_service(service, JOBS_THAT_HANG)
    for name in names:
        core.settles(name, "failed")


def test_the_manuals_aiorun_recipe(core, launch):
    program = launch(EXAMPLES / "aiorun_service.py")
    core.start("ticker")
    until(lambda: core.messages("ticker"), "a tick")
    terminate(program, within=10)
    assert core.process("ticker")["currentState"] == "idle"
    assert core.messages("ticker")[-3:] == ["tick", "closed", SHUT_DOWN]

    launch(EXAMPLES / "aiorun_service.py")
    until(lambda: RESUMED in core.messages("ticker")[:-1], "a tick after the resume")
    assert core.process("ticker")["currentState"] == "running"
