"""Makes SIGTERM act like Ctrl-C during `run_forever`, though not in a forked child."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

from . import _forks
from ._platform import QUIT

_replaced_handlers: dict[int, Any] = {}
_forking = threading.local()


@contextlib.contextmanager
def interrupted_by_sigterm() -> Iterator[None]:
    """Only the main thread can take signals."""
    if threading.current_thread() is not threading.main_thread() or _replaced_handlers:
        yield
        return
    try:
        for number in QUIT:
            _replaced_handlers[number] = signal.signal(number, _interrupt)
        yield
    finally:
        _restore_handlers()


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _restore_handlers() -> None:
    while _replaced_handlers:
        number, previous = _replaced_handlers.popitem()
        if signal.getsignal(number) is _interrupt:
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


_forks.in_child(_restore_handlers)

if sys.platform != "win32":

    def _block() -> None:
        """A signal that reached the child before its handlers were back would be lost."""
        if _replaced_handlers:
            _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, QUIT)

    def _unblock() -> None:
        if (mask := vars(_forking).pop("mask", None)) is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    # In the child this follows the hook of `_forks`, which was registered first.
    os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=_unblock)
