"""Follows a job's log records through a queue, to the `QueueListener` at its other end."""

from __future__ import annotations

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from . import _forks
from ._native import NativeRun

# How long a slow listener can put off the end of a run.
_LONGEST_WAIT_SECONDS = 1
# A full queue loses records, and then nothing takes their tickets.
_MOST_TICKETS = 100_000


class Origin:
    """The run that logged a record. Every copy of the record shares it."""

    def __init__(self, run: NativeRun) -> None:
        self.run = run
        self._claimed = threading.Lock()

    def claim(self) -> NativeRun | None:
        """Returns the run to the first caller only, so that the record is sent once."""
        return self.run if self._claimed.acquire(blocking=False) else None


class _Ticket:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.is_handled = threading.Event()


# Re-entrant, for a signal handler or a finalizer that logs.
_lock = threading.RLock()
# By queue and fingerprint. With a coarse clock several records share one, and come out in order.
_tickets: dict[object, list[_Ticket]] = {}


def fingerprint(record: object) -> object:
    """What stays the same when a record is copied or pickled."""
    return tuple(getattr(record, it, None) for it in ("created", "thread", "name", "lineno"))


def has_listener(handler: logging.Handler) -> bool:
    """Whether it is a `QueueHandler` whose queue is read by a listener in this process."""
    kinds = sys.modules.get("logging.handlers")  # Slow to import.
    if not isinstance(handler, getattr(kinds, "QueueHandler", ())):
        return False
    owners = (
        getattr(getattr(it, "_target", None), "__self__", None) for it in threading.enumerate()
    )
    listener, queue = getattr(kinds, "QueueListener", ()), getattr(handler, "queue", None)
    return any(isinstance(it, listener) and getattr(it, "queue", None) is queue for it in owners)


def enqueue(handler: Any, record: object, origin: Origin, handle: Callable[[], object]) -> object:
    """Calls `handle`, which queues the record unless a filter drops it."""
    key, ticket = (id(handler.queue), fingerprint(record)), _Ticket(origin)
    with _lock:
        if len(_tickets) >= _MOST_TICKETS:
            del _tickets[next(iter(_tickets))]
        _tickets.setdefault(key, []).append(ticket)
    passed: object = False
    try:
        passed = handle()
    finally:
        if not passed:
            _discard(key, ticket)
    return passed


@contextlib.contextmanager
def dequeued(listener: Any, record: object) -> Iterator[Origin | None]:
    """Lasts while the listener handles the record. Gives its origin, if a job logged it."""
    key = (id(listener.queue), fingerprint(record))
    with _lock:
        ticket = next(iter(_tickets.get(key, ())), None)
    try:
        yield None if ticket is None else ticket.origin
    finally:
        if ticket is not None:
            _discard(key, ticket)


def wait_for_listeners(run: NativeRun) -> None:
    """A run that has ended takes no more lines, and its last records may still be in a queue."""
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    # A listener may pass a record on to another queue.
    while time.monotonic() < deadline and (waiting := _tickets_of(run)):
        for _, ticket in waiting:
            ticket.is_handled.wait(max(0, deadline - time.monotonic()))
    for key, ticket in _tickets_of(run):
        _discard(key, ticket)


def _tickets_of(run: NativeRun) -> list[tuple[object, _Ticket]]:
    with _lock:
        return [
            (key, it) for key, row in _tickets.copy().items() for it in row if it.origin.run is run
        ]


def _discard(key: object, ticket: _Ticket) -> None:
    with _lock:
        if ticket in (row := _tickets.get(key, [])):
            row.remove(ticket)
            if not row:
                del _tickets[key]
    ticket.is_handled.set()


def _leave_parent() -> None:
    global _lock
    _lock = threading.RLock()
    _tickets.clear()


_forks.in_child(_leave_parent)
