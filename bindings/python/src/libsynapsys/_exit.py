"""The order of things at exit: the application's threads, then the jobs, then Python's executors.

Python itself shuts executors down first, and waits for their threads. A job that still uses one
would fail, or never be told to stop.
"""

from __future__ import annotations

import atexit
import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol
from weakref import WeakSet

from . import _forks
from ._capture import Tee, console
from ._context import current_run, writing_to
from ._patches import Patch, SharedPatch
from ._waits import wait_until


class Stoppable(Protocol):
    is_abandoned: bool
    is_closing: bool
    is_finished: bool

    def close(self) -> None: ...


LOG_THREAD = "synapsys-log"
_is_exiting = False
sessions: set[Stoppable] = set()
job_threads: WeakSet[threading.Thread] = WeakSet()


def _start_thread(original: Any, thread: threading.Thread) -> None:
    if current_run.get() is not None:
        job_threads.add(thread)
    # Where threads inherit their context, a shared pool's would belong to this run for good.
    with writing_to(None):
        original(thread)


def _applications_threads() -> list[threading.Thread]:
    threads, processes = (
        sys.modules.get(f"concurrent.futures.{it}") for it in ("thread", "process")
    )
    pooled = {*getattr(threads, "_threads_queues", ()), *getattr(processes, "_threads_wakeups", ())}
    others = {threading.main_thread(), *pooled, *job_threads}
    return [
        it for it in threading.enumerate() if not it.daemon and it.is_alive() and it not in others
    ]


def _is_an_executors(hook: Any) -> bool:
    """It is a partial or a closure, depending on Python's version."""
    parts = [cell.cell_contents for cell in getattr(hook, "__closure__", None) or ()]
    modules = (getattr(part, "__module__", "") for part in [getattr(hook, "func", None), *parts])
    return any(str(module).startswith("concurrent.futures") for module in modules)


def _join_threads(original: Callable[[], None]) -> None:
    _forks.notice()
    if not sessions or not _applications_threads():
        _stop_workers()
        return original()
    hooks: list[Callable[[], None]] = getattr(threading, "_threading_atexits", [])
    deferred = list(filter(_is_an_executors, hooks))
    hooks[:] = [hook for hook in hooks if hook not in deferred]

    def finish() -> None:
        while waiting := _applications_threads():
            waiting[0].join()
        _stop_workers()
        for hook in reversed(deferred):
            hook()

    # On a thread, since those of the application may be waiting for the main one to end.
    finisher = threading.Thread(target=finish, name="synapsys-exit", daemon=True)
    try:
        finisher.start()
    except RuntimeError:
        finish()
        return original()
    original()
    wait_until(lambda: not finisher.is_alive())


def _excuse_if_closed(original: Any, handler: logging.Handler, record: logging.LogRecord) -> None:
    """A test runner closes its streams before the exit, perhaps during a message of ours."""
    is_closed = getattr(getattr(handler, "stream", None), "closed", False)
    if not (is_closed and (_is_exiting or threading.current_thread().name == LOG_THREAD)):
        original(handler, record)


def _stop_workers() -> None:
    global _is_exiting
    _is_exiting = True
    # asyncio turns Ctrl-C into a cancellation, so only now is it known to have ended a stop.
    is_ctrl_c = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    stopping = [
        it for it in sessions.copy() if not (it.is_abandoned or (is_ctrl_c and it.is_closing))
    ]
    for session in stopping:
        session.close()
    try:
        wait_until(lambda: all(session.is_finished for session in stopping))
    except KeyboardInterrupt:
        for session in stopping:
            session.is_abandoned = True


@atexit.register
def _at_exit() -> None:
    _forks.notice()
    _stop_workers()
    if living := [thread for thread in job_threads if thread.is_alive()]:
        with contextlib.suppress(KeyboardInterrupt):
            deadline = time.monotonic() + 0.05
            for thread in living:  # One may be printing why its run failed.
                thread.join(max(0, deadline - time.monotonic()))
            if any(thread.is_alive() for thread in living):
                Tee.are_jobs_muted = True
                console.acquire()
                time.sleep(0.05)  # For writes that are under way.


def _install(patch: Patch) -> None:
    patch.wrap(threading.Thread, "start", _start_thread)
    patch.wrap(threading, "_shutdown", _join_threads)
    patch.wrap(logging.Handler, "handleError", _excuse_if_closed)


order = SharedPatch(_install)
_forks.in_child(sessions.clear)
_forks.in_child(job_threads.clear)
