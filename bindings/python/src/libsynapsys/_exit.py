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


class Stoppable(Protocol):
    is_abandoned: bool

    def close(self) -> None: ...
    def wait_until_finished(self) -> None: ...


COURIER = "synapsys-log"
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
    finisher.join()


def _is_closed(handler: logging.Handler) -> bool:
    return bool(getattr(getattr(handler, "stream", None), "closed", False))


def _skip_if_closed(original: Any, handler: logging.Handler, record: logging.LogRecord) -> Any:
    """A test runner has closed its streams by now."""
    return not _is_closed(handler) and original(handler, record)


def _excuse_if_closed(original: Any, handler: logging.Handler, record: logging.LogRecord) -> None:
    """A test runner closes its streams before the exit, perhaps during a message of ours."""
    if threading.current_thread().name != COURIER or not _is_closed(handler):
        original(handler, record)


def _stop_workers() -> None:
    stopping = [session for session in sessions.copy() if not session.is_abandoned]
    quiet = Patch()
    quiet.wrap(logging.Handler, "handle", _skip_if_closed)
    for session in stopping:
        session.close()
    try:
        for session in stopping:
            session.wait_until_finished()
    except KeyboardInterrupt:
        for session in stopping:
            session.is_abandoned = True
    quiet.remove()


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
