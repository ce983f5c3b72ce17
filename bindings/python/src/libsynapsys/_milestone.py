"""A moment in a worker's life that the main thread can wait for, whenever a signal comes."""

from __future__ import annotations

import threading
from concurrent.futures import Future

from ._platform import LONGEST_WAIT


class Milestone(Future[None]):
    def __init__(self) -> None:
        super().__init__()
        self._is_reached = False
        self._gates: list[threading.Lock] = []
        self.set_running_or_notify_cancel()  # So that a cancelled `await` leaves it alone.
        self.add_done_callback(lambda _: self._open())

    def wait(self) -> None:
        """Shares no lock while it waits, since a `KeyboardInterrupt` could leave that held."""
        (gate := threading.Lock()).acquire()
        self._gates.append(gate)
        while not self._is_reached:
            gate.acquire(timeout=LONGEST_WAIT)
        self.result()

    def _open(self) -> None:
        self._is_reached = True
        while self._gates:
            self._gates.pop().release()
