"""Leaves the parent's workers, threads and locks behind in a forked child."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

_pid = os.getpid()
_steps: list[Callable[[], object]] = []


def in_child(step: Callable[[], object]) -> None:
    _steps.append(step)


def notice() -> None:
    """Precedes any use of shared state, since some hosts fork without running Python's hooks."""
    global _pid
    if _pid != os.getpid():
        _pid = os.getpid()
        for step in _steps:
            step()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=notice)
