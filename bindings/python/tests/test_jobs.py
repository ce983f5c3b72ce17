"""How jobs start, stop and fail."""

import asyncio
import subprocess
import sys
import threading

import pytest

from harness import until
from libsynapsys import StopRequested


def raiser(error):
    def body():
        raise error

    return body


def async_raiser(error):
    async def body():
        raise error

    return body


@pytest.mark.parametrize("make", [raiser, async_raiser])
def test_how_a_job_ends(make, core, worker):
    endings = {
        "exit 0": (SystemExit(0), "idle"),
        "exit None": (SystemExit(), "idle"),
        "exit 3": (SystemExit(3), "failed"),
        "error": (ValueError("bad \0 \udc80"), "failed"),
        "stop that nobody asked for": (StopRequested("x"), "failed"),
        "cancelled by itself": (asyncio.CancelledError(), "failed"),
    }
    for name, (error, _) in endings.items():
        worker.register_progressive(make(error), name=name)
    worker.start()
    for name in endings:
        core.command(name, "running")
    for name, (_, state) in endings.items():
        core.settles(name, state)
    first, *_, last = traceback = core.messages("error", "error")
    assert (first, last) == ("Traceback (most recent call last):", "ValueError: bad \\0 \\udc80")
    assert sum("ValueError: bad" in line for line in traceback) == 1


def test_raising_the_stop_is_a_clean_end(core, worker):
    worker.register_endless(lambda stop: stop.wait() and stop.raise_if_requested(), name="a")
    worker.start()
    core.start("a")
    core.stop("a")
    assert core.messages("a") == []


@pytest.mark.parametrize("kind", ["endless", "progressive"])
def test_on_stop_can_kill_a_child_and_the_run_waits_for_it(kind, core, worker):
    children, may_return = [], threading.Event()

    def kill():
        children[0].kill()
        may_return.wait()
        print("killed")

    @getattr(worker, kind)(on_stop=kill)
    def job():
        children.append(subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE))
        children[0].wait()
        children[0].stdin.close()
        print("the body is done")

    worker.start()
    core.start("job")
    until(lambda: children)
    core.stop("job", then="stopping")
    until(lambda: core.messages("job"))
    assert worker.processes[0].current_state == "stopping"
    may_return.set()
    core.settles("job", "idle")
    assert core.messages("job") == ["the body is done", "killed"]


def test_on_stop_is_not_called_without_a_stop_and_its_error_fails_nothing(core, worker, caplog):
    hook = raiser(OSError("already closed"))
    worker.register_progressive(lambda: 0, name="quick", on_stop=hook)
    worker.register_endless(lambda stop: stop.wait(), name="slow", on_stop=hook)
    worker.start()
    core.start("quick", then="idle")
    core.start("slow")
    core.stop("slow")
    worker.stop()
    assert core.messages("quick") == []
    assert core.messages("slow")[-1] == "OSError: already closed"
    assert sum("already closed" in message for message in caplog.messages) == 1


@pytest.fixture(params=["a loop of its own", "the application's loop"])
def start(request, worker):
    """Starts the worker either way. Gives the application's loop, if there is one."""
    if request.param == "a loop of its own":
        yield lambda: worker.start() and None
        return
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield lambda: asyncio.run_coroutine_threadsafe(worker.start_async(), loop).result() and loop
    asyncio.run_coroutine_threadsafe(worker.stop_async(), loop).result()
    assert loop.get_task_factory() is None
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_an_async_job_is_stopping_until_its_children_have_cleaned_up(start, core, worker):
    steps, gates, loops = [], {name: threading.Event() for name in "abcd"}, []

    async def pass_gate(name):
        while not gates[name].is_set():
            await asyncio.sleep(0.01)

    async def child(name):
        try:
            await asyncio.Event().wait()
        finally:
            steps.append(f"{name} cleans up")
            await asyncio.wait_for(pass_gate(name), 60)
            print(name)

    async def hook():
        loops.append(asyncio.get_running_loop())

    @worker.endless(on_stop=hook)
    async def job():
        loops.append(asyncio.get_running_loop())
        steps.append(asyncio.create_task(child("d")))
        try:
            await asyncio.gather(child("a"), child("c"))
        finally:
            await pass_gate("b")
            print("b")

    application = start()
    core.start("job")
    until(lambda: steps)
    core.stop("job", then="stopping")
    core.command("job", "running")
    for name in "abcd":
        assert worker.processes[0].current_state == "stopping" and len(loops) <= 2
        gates[name].set()
        until(lambda name=name: core.messages("job", run=0)[-1:] == [name], f"{name} to end")
    core.settles("job", "running")
    assert loops[0] is loops[1] and (application is None or loops[0] is application)


def test_exit_in_a_job_spares_the_applications_loop_and_its_tasks(core, worker):
    worker.register_progressive(async_raiser(SystemExit(1)), name="a")

    async def main():
        async with worker:
            bystander = asyncio.create_task(asyncio.Event().wait())
            await asyncio.to_thread(core.start, "a", "failed")
        assert not bystander.done()

    asyncio.run(main())


def test_each_run_has_a_fresh_thread_and_one_that_blocks_holds_up_no_other(core, worker):
    threads, local = [], threading.local()

    def job(stop):
        assert not vars(local)
        local.is_used = True
        threads.append(threading.current_thread())
        stop.wait()

    before = set(threading.enumerate())
    for name in "ab":
        worker.register_endless(job, name=name)
    worker.start()
    for _ in range(2):
        core.start("a"), core.start("b"), core.stop("a"), core.stop("b")
    assert [thread.name for thread in set(threads) if thread.daemon].count("synapsys-a") == 2
    assert len(set(threads)) == 4
    worker.stop()
    until(lambda: set(threading.enumerate()) <= before, "every thread to end")
