"""Leaves the parent's workers, threads, locks and signal handlers behind in a forked child."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ._platform import QUIT

_pid = os.getpid()
_steps: list[Callable[[], object]] = []
# The handlers that `interrupted_by_sigterm` has replaced.
_replaced: dict[int, Any] = {}
_forking = threading.local()


def in_child(step: Callable[[], object]) -> None:
    _steps.append(step)


def notice() -> None:
    """Precedes any use of shared state, since some hosts fork without running Python's hooks."""
    global _pid
    if _pid != os.getpid():
        _pid = os.getpid()
        for step in _steps:
            step()


@contextlib.contextmanager
def interrupted_by_sigterm() -> Iterator[None]:
    """Only the main thread can take signals."""
    if threading.current_thread() is not threading.main_thread() or _replaced:
        yield
        return
    try:
        for number in QUIT:
            _replaced[number] = signal.signal(number, _interrupt)
        yield
    finally:
        _restore_handlers()


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _restore_handlers() -> None:
    while _replaced:
        number, previous = _replaced.popitem()
        if signal.getsignal(number) is _interrupt:
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


in_child(_restore_handlers)

if sys.platform != "win32":

    def _before_fork() -> None:
        # A signal that reached the child before its handlers were back would be lost.
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, QUIT) if _replaced else None

    def _after_fork() -> None:
        mask, _forking.mask = getattr(_forking, "mask", None), None
        try:
            notice()
        finally:
            if mask is not None:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
