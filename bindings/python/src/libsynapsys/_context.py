"""Which run the current code belongs to, and how a job hands that on or steps out of it."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Literal, TypeVar, cast

from . import _platform
from ._native import STDERR, STDOUT, NativeRun

F = TypeVar("F", bound=Callable[..., Any])

STREAMS = {"stdout": STDOUT, "stderr": STDERR}

current_run: ContextVar[NativeRun | None] = ContextVar("libsynapsys_run", default=None)
# Like `current_run`, but `outside_run` does not clear it.
enclosing_run: ContextVar[NativeRun | None] = ContextVar("libsynapsys_enclosing", default=None)


@contextlib.contextmanager
def writing_to(run: NativeRun | None) -> Iterator[None]:
    token = current_run.set(run)
    try:
        yield
    finally:
        current_run.reset(token)


def outside_run() -> contextlib.AbstractContextManager[None]:
    """Within this, what a job prints stays home, and the tasks that it creates outlive its run."""
    return writing_to(None)


def bind(function: F) -> F:
    """Returns `function`, made to print and log to the calling job's run on any thread."""
    run = current_run.get()

    @functools.wraps(function)
    def bound(*args: Any, **kwargs: Any) -> Any:
        with writing_to(run):
            return function(*args, **kwargs)

    return cast(F, bound)


def open_output(stream: Literal["stdout", "stderr"] = "stdout") -> io.FileIO:
    """Returns a pipe to the calling job's run, for a subprocess. Close it after use.

    What is written to it goes to Core only.
    Outside a job it leads to this program's own stream, so that the job can still be called.
    """
    if stream not in STREAMS:
        raise ValueError(f"stream must be 'stdout' or 'stderr', not {stream!r}")
    run, number = current_run.get(), STREAMS[stream]
    return io.FileIO(os.dup(number) if run is None else _platform.open_output(run, number), "w")


def print_to(output: io.FileIO) -> Callable[[], None]:
    """Returns an initializer that makes a pool's processes print to `output`."""
    return _Redirection(output.fileno())


class _Redirection:
    def __init__(self, descriptor: Any) -> None:
        self._descriptor = (
            descriptor if isinstance(descriptor, int) else _platform.unpack(descriptor)
        )

    def __reduce__(self) -> tuple[object, ...]:
        return _Redirection, (_platform.pack(self._descriptor),)

    def __call__(self) -> None:
        os.dup2(self._descriptor, 1)
        # A pool ends its processes by a signal, which would lose what is buffered.
        sys.stdout = os.fdopen(
            1, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False
        )
