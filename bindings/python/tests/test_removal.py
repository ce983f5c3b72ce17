"""A process that is removed leaves none of the application's objects behind."""

from __future__ import annotations

import gc
import threading
import weakref

import pytest

from harness import until
from harness.devcore import Devcore
from libsynapsys import StopSignal, Synapsys
from libsynapsys._native import NativeRun, NativeWorker


class Job:
    def finish(self) -> None:
        pass

    async def finish_async(self) -> None:
        pass

    def fail(self) -> None:
        raise ValueError("on purpose")

    def wait(self, stop: StopSignal) -> None:
        stop.wait()


def register(worker: Synapsys, method: str) -> weakref.ref[Job]:
    """Adds a process that is named after the method which is its body."""
    job = Job()
    hooks = {"on_stop": job.finish, "after_stop": job.finish}
    worker.register_progressive(getattr(job, method), **hooks)
    return weakref.ref(job)


def is_collected(job: weakref.ref[Job]) -> bool:
    gc.collect()
    return job() is None


@pytest.mark.parametrize(
    ("method", "state"), [("finish", "idle"), ("finish_async", "idle"), ("fail", "failed")]
)
def test_a_job_that_has_run_is_released(
    core: Devcore, worker: Synapsys, method: str, state: str
) -> None:
    job = register(worker, method)
    worker.start()
    core.start(method, then=state)
    assert not is_collected(job)
    worker.remove(method)
    until(lambda: is_collected(job))


def test_a_job_that_is_running_can_be_stopped_and_is_then_released(
    core: Devcore, worker: Synapsys
) -> None:
    job = register(worker, "wait")
    worker.start()
    core.start("wait")
    worker.remove("wait")
    assert not is_collected(job)
    core.stop("wait")
    until(lambda: is_collected(job))


def test_a_job_that_is_removed_after_a_stop_of_the_worker_is_released(worker: Synapsys) -> None:
    job = register(worker, "finish")
    worker.start().stop().start()
    worker.remove("finish")
    until(lambda: is_collected(job))


def test_a_removal_just_after_a_start_was_reserved_withdraws_that_start(
    core: Devcore, worker: Synapsys, monkeypatch: pytest.MonkeyPatch
) -> None:
    reserve, has_run = NativeWorker.reserve, threading.Event()

    def reserve_and_remove(native: NativeWorker, name: bytes) -> NativeRun | None:
        run = reserve(native, name)
        if name == b"removed":
            worker.remove("removed")
        return run

    monkeypatch.setattr(NativeWorker, "reserve", reserve_and_remove)
    worker.register_progressive(has_run.set, name="removed")
    register(worker, "finish")
    worker.start()
    core.command("removed", "running")
    until(lambda: len(worker.processes) == 1)
    core.start("finish", then="idle")
    assert not has_run.is_set()
