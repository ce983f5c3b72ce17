"""A program cancels every task of its loop, before or after it stops the worker."""

import asyncio
import sys
import time

import pytest

from harness import until
from libsynapsys import Synapsys

SERVICE = """
    async def clean_up(name):
        cleaning.set()
        await asyncio.wait_for(asyncio.sleep(0.3), 60)
        try:
            await asyncio.wait_for(asyncio.Event().wait(), 0.01)
        except asyncio.TimeoutError:
            print(name, "is clean")

    async def work(name):
        try:
            print(name, "began")
            await asyncio.Event().wait()
        finally:
            await clean_up(name)

    async def after_stop():
        await asyncio.sleep(0)
        print("hook is clean")

    @worker.endless(after_stop=after_stop)
    async def endless():
        child = asyncio.create_task(work("child"))
        try:
            await work("endless")
        finally:
            child.cancel()
            await asyncio.wait([child])

    @worker.progressive
    async def swallows():
        try:
            await work("progressive")
        except asyncio.CancelledError:
            pass

    def cancel_all(*spared):
        tasks = asyncio.all_tasks() - {asyncio.current_task(), *spared}
        for task in tasks:
            task.cancel()
        return asyncio.gather(*tasks, return_exceptions=True)

    async def main():
        global cleaning
        cleaning = asyncio.Event()
        await worker.start_async()
        await asyncio.to_thread(input)
        ENDING

    asyncio.run(main())
"""
ENDINGS = {
    "cancel, wait, stop": "await cancel_all(); await asyncio.sleep(0.3); await worker.stop_async()",
    "cancel, stop": "cancel_all(); await cleaning.wait(); await worker.stop_async()",
    "cancel twice": "cancel_all(); await cleaning.wait(); await cancel_all()",
    "stop, cancel": "stop = asyncio.create_task(worker.stop_async()); await cleaning.wait(); "
    "await cancel_all(stop); await stop",
    "main returns": "pass",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_jobs_clean_up_and_an_endless_one_resumes(ending, core, script):
    source = SERVICE.replace("ENDING", ENDINGS[ending])
    program = script(source)
    core.start("endless"), core.start("swallows")
    program.prints("child began"), program.prints("progressive began")
    program.send_line()
    program.succeeds()
    for name in ("endless", "child", "progressive", "hook"):
        assert f"{name} is clean" in program.stdout
    assert "Traceback" not in program.stderr
    assert [core.process(it)["currentState"] for it in ("endless", "swallows")] == [
        "idle",
        "failed",
    ]
    script(source).prints("endless began")


def cancel_all():
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()


def test_with_no_shutdown_to_follow_the_job_has_failed(core):
    worker = Synapsys(worker_name="w", shutdown_timeout="1s", prompt_reports=True, **core.settings)

    async def main():
        began = asyncio.Event()

        @worker.endless
        async def job():
            began.set()
            await asyncio.Event().wait()

        async with worker:
            await asyncio.to_thread(core.start, "job")
            await began.wait()
            cancel_all()
            await asyncio.to_thread(core.settles, "job", "failed")

    asyncio.run(main())
    assert "CancelledError" in core.messages("job")[-1]


@pytest.mark.parametrize("stopper", ["shutdown", "operator"])
def test_a_cleanup_that_never_ends_is_protected_only_for_the_budget(stopper, core):
    budget = "1h" if stopper == "shutdown" else "1s"
    worker = Synapsys(worker_name="w", shutdown_timeout=budget, **core.settings)
    steps = []

    @worker.endless
    async def job():
        try:
            steps.append("began")
            await asyncio.Event().wait()
        finally:
            steps.append("cleans up")
            await asyncio.sleep(60)

    async def main():
        await worker.start_async()
        await asyncio.to_thread(core.start, "job")
        await asyncio.to_thread(until, lambda: steps)
        if stopper == "shutdown":
            await worker.stop_async("300ms")
        else:
            await asyncio.to_thread(core.stop, "job", "stopping")
        await asyncio.to_thread(until, lambda: len(steps) == 2)
        return time.monotonic()

    returned = asyncio.run(main())
    assert time.monotonic() - returned < 30
    worker.stop()


def test_the_application_can_cancel_one_child_and_a_job_can_time_itself_out(core, worker):
    children = []

    @worker.progressive
    async def job():
        if sys.version_info >= (3, 11):
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0):
                    await asyncio.Event().wait()
        children.append(asyncio.create_task(asyncio.Event().wait()))
        await asyncio.wait(children)

    async def main():
        async with worker:
            await asyncio.to_thread(core.start, "job")
            await asyncio.to_thread(until, lambda: children)
            children[0].cancel()
            await asyncio.to_thread(core.settles, "job", "idle")

    asyncio.run(main())


@pytest.mark.parametrize("survives", [True, False])
def test_a_cancellation_of_the_body_alone_is_an_ordinary_one(survives, core):
    worker = Synapsys(worker_name="w", shutdown_timeout="1h", prompt_reports=True, **core.settings)
    bodies = []

    @worker.endless
    async def job():
        bodies.append(asyncio.current_task())
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if not survives:
                raise
        bodies.append("reconnected")
        await asyncio.Event().wait()

    async def main():
        async with worker:
            await asyncio.to_thread(core.start, "job")
            await asyncio.to_thread(until, lambda: bodies)
            bodies[0].cancel()
            if survives:
                await asyncio.to_thread(until, lambda: len(bodies) == 2)
                await asyncio.to_thread(core.stop, "job")
            else:
                await asyncio.to_thread(core.settles, "job", "failed")

    asyncio.run(main())
