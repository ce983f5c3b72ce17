"""Threads that take turns at serving events.

The one that finds a start runs the job itself, which is far sooner than starting a thread for it.
The next, which is waiting already, carries on. No thread runs a second job.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable


class Turns:
    def __init__(self, serve: Callable[[], None]) -> None:
        self._serve: Callable[[], None] | None = serve
        # Held until it is the next thread's turn.
        self._next: threading.Lock | None = None
        # Taken by the first thread, or by `call_off`.
        self._first = threading.Lock()

    def begin(self) -> None:
        """Raises `RuntimeError` if there is no thread to be had."""
        self._start(lambda: self._first.acquire(blocking=False))

    def call_off(self) -> bool:
        """After a `begin` that raised. Returns whether no thread has served, or ever will."""
        return self._first.acquire(blocking=False)

    def find_successor(self) -> None:
        """For a quiet moment."""
        if self._next is None:
            with contextlib.suppress(RuntimeError):
                self._line_up()

    def has_successor(self) -> bool:
        """Without one, the thread whose turn it is must stay."""
        return self._next is not None

    def pass_on(self) -> None:
        turn, self._next = self._next, None
        if turn is not None:
            turn.release()

    def end(self) -> None:
        self._serve = None
        self.pass_on()

    def _line_up(self) -> None:
        (turn := threading.Lock()).acquire()
        self._start(turn.acquire)
        self._next = turn

    def _start(self, get_turn: Callable[[], bool]) -> None:
        threading.Thread(
            target=self._take, args=[get_turn], name="synapsys-events", daemon=True
        ).start()

    def _take(self, get_turn: Callable[[], bool]) -> None:
        if get_turn() and (serve := self._serve) is not None:
            serve()
