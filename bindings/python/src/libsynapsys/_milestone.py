"""A moment in a worker's life that can be waited for.

Not a `Future`, whose waiters share a lock that a `KeyboardInterrupt` could leave held.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future

from ._platform import LONGEST_WAIT

# Python misses a signal that comes between dropping the GIL and waiting for a lock. That gap is
# long while threads that have just started take the processor, so a wait begins with short ones.
_FIRST_WAITS = (0.1, 0.1, 0.1)


class Milestone:
    def __init__(self) -> None:
        self.is_reached = False
        self._error: Exception | None = None
        self._wakers: list[Callable[[], object]] = []

    def reach(self, error: Exception | None = None) -> None:
        """Every wait raises the error, if there is one."""
        self._error = error
        self.is_reached = True
        while self._wakers:
            self._wakers.pop()()

    def wait(self) -> None:
        (gate := threading.Lock()).acquire()
        self._wakers.append(gate.release)
        limits = iter(_FIRST_WAITS)
        while not self.is_reached:
            gate.acquire(timeout=next(limits, LONGEST_WAIT))
        if self._error:
            raise self._error

    async def wait_async(self) -> None:
        import asyncio

        gate: Future[None] = Future()
        gate.set_running_or_notify_cancel()  # So that a cancelled wait leaves it alone.
        self._wakers.append(lambda: gate.set_result(None))
        if not self.is_reached:
            await asyncio.wrap_future(gate)
        if self._error:
            raise self._error
