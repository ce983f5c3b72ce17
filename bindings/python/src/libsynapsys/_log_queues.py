"""Follows a job's log records through a queue, to the `QueueListener` at its other end."""

from __future__ import annotations

import logging
import threading
import time
from logging.handlers import QueueHandler, QueueListener

from . import _forks
from ._native import NativeRun

# How long a slow listener can put off the end of a run.
_LONGEST_WAIT_SECONDS = 1
# A full queue loses records, and then no listener takes their entries out.
_MOST_ENTRIES = 100_000


class Origin:
    """The run that logged a record. Every copy of the record shares it."""

    def __init__(self, run: NativeRun) -> None:
        self.run = run
        self._claimed = threading.Lock()

    def claim(self) -> NativeRun | None:
        """Returns the run to the first caller only, so that the record is sent once."""
        return self.run if self._claimed.acquire(blocking=False) else None


# Re-entrant, for a signal handler or a finalizer that logs.
_lock = threading.RLock()
# By queue and fingerprint. With a coarse clock several records share one, and come out in order.
_queued: dict[object, list[Origin]] = {}


def fingerprint(record: object) -> object:
    """What stays the same when a record is copied or pickled."""
    return tuple(getattr(record, it, None) for it in ("created", "thread", "name", "lineno"))


def queue_with_listener(handler: logging.Handler) -> object:
    """Returns a `QueueHandler`'s queue if a listener in this process reads it, or else None."""
    if isinstance(handler, QueueHandler):
        queue = getattr(handler, "queue", None)
        for thread in threading.enumerate():
            owner = getattr(getattr(thread, "_target", None), "__self__", None)
            if isinstance(owner, QueueListener) and getattr(owner, "queue", None) is queue:
                return queue
    return None


def add(key: object, origin: Origin) -> None:
    with _lock:
        if len(_queued) >= _MOST_ENTRIES:
            del _queued[next(iter(_queued))]
        _queued.setdefault(key, []).append(origin)


def first(key: object) -> Origin | None:
    with _lock:
        return next(iter(_queued.get(key, ())), None)


def discard(key: object, origin: Origin) -> None:
    with _lock:
        if origin in (origins := _queued.get(key, [])):
            origins.remove(origin)
            if not origins:
                del _queued[key]


def wait_for_listeners(run: NativeRun) -> None:
    """A run that has ended takes no more lines, and its last records may still be in a queue."""
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while (waiting := _entries_of(run)) and time.monotonic() < deadline:
        time.sleep(0.02)
    for key, origin in waiting:
        discard(key, origin)


def _entries_of(run: NativeRun) -> list[tuple[object, Origin]]:
    with _lock:
        return [(key, it) for key, row in _queued.copy().items() for it in row if it.run is run]


def _leave_parent() -> None:
    global _lock
    _lock = threading.RLock()
    _queued.clear()


_forks.in_child(_leave_parent)
