"""How a job learns that it should stop."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable

from ._errors import StopRequested
from ._native import StopReason


class _StopEvent(threading.Event):
    """Also wakes coroutines, whoever sets it, and notes whether anyone has found it set."""

    def __init__(self) -> None:
        super().__init__()
        self.wakers: set[Callable[[], object]] = set()
        self.was_seen = False
        self.reason: StopReason | None = None

    def is_set(self) -> bool:
        if is_set := super().is_set():
            self.was_seen = True
        return is_set

    def isSet(self) -> bool:
        """Before Python 3.10, the inherited one does not call `is_set`."""
        return self.is_set()

    def wait(self, timeout: float | None = None) -> bool:
        if is_set := super().wait(timeout):
            self.was_seen = True
        return is_set

    def set(self, reason: StopReason = "host") -> None:
        if not super().is_set():
            self.reason = reason
        super().set()
        for wake in self.wakers.copy():
            with contextlib.suppress(RuntimeError):  # The waiter's loop has closed.
                wake()


class StopSignal:
    """Given to a job that takes an argument. Checking it makes no foreign call."""

    def __init__(self, process_name: str, run_id: int | None = None) -> None:
        self._process_name, self._run_id = process_name, run_id
        self._event = _StopEvent()

    @property
    def requested(self) -> bool:
        return self._event.is_set()

    @property
    def stop_reason(self) -> StopReason | None:
        """Who asked for the stop, or None until there is one.

        It is "host" if the program set `event`, or if another worker took this one's place.
        """
        return self._event.reason if self._event.is_set() else None

    @property
    def event(self) -> threading.Event:
        """For blocking APIs that take an event. A unit test may set it."""
        return self._event

    @property
    def run_id(self) -> int | None:
        """Core's id for this run. A start that is delivered twice has the same id both times."""
        return self._run_id

    def is_stop_requested(self) -> bool:
        """The same as `requested`."""
        return self._event.is_set()

    def raise_if_requested(self) -> None:
        """Raises `StopRequested` after a stop. The two `throw_if_` methods are aliases of it."""
        if self._event.is_set():
            raise StopRequested(self._process_name)

    throw_if_cancelled = throw_if_stopped = raise_if_requested

    def wait(self, timeout: float | None = None) -> bool:
        """Sleeps for `timeout` seconds, or until a stop. Returns `requested`."""
        return self._event.wait(timeout)

    async def wait_async(self, timeout: float | None = None) -> bool:
        """Like `wait`, without blocking the event loop."""
        import asyncio  # A program without async jobs never imports it.

        loop = asyncio.get_running_loop()
        stopped: asyncio.Future[None] = loop.create_future()

        def wake() -> None:
            loop.call_soon_threadsafe(stopped.cancel)

        self._event.wakers.add(wake)
        try:
            if not self.requested:
                await asyncio.wait([stopped], timeout=timeout)
        finally:
            self._event.wakers.discard(wake)
        return self.requested
