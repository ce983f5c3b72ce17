"""Copies what a job prints or logs to its run. A context variable says which run that is."""

from __future__ import annotations

import contextlib
import functools
import io
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, Literal, TypeVar, cast

from ._native import STDERR, STDOUT, NativeRun, encode

F = TypeVar("F", bound=Callable[..., Any])

current_run: ContextVar[NativeRun | None] = ContextVar("libsynapsys_run", default=None)
_STREAMS = {"stdout": STDOUT, "stderr": STDERR}
_FORMATTER = logging.Formatter("%(levelname)s %(name)s: %(message)s")


@contextlib.contextmanager
def writing_to(run: NativeRun | None) -> Iterator[None]:
    token = current_run.set(run)
    try:
        yield
    finally:
        current_run.reset(token)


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

    Outside a job it leads to this program's own stream, so that the job can still be called.
    """
    if stream not in _STREAMS:
        raise ValueError(f"stream must be 'stdout' or 'stderr', not {stream!r}")
    run, number = current_run.get(), _STREAMS[stream]
    return io.FileIO(os.dup(number) if run is None else run.open_output(number), "w")


class _Tee:
    def __init__(self, real: Any, stream: int, patch: _Patch) -> None:
        self._real, self._stream, self._patch = real, stream, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)

    def write(self, data: Any) -> Any:
        run = current_run.get()
        if run is not None and console.are_jobs_muted:
            return len(data)
        written = self._real.write(data)
        if run is not None and self._patch.is_active:
            run.write(
                self._stream, encode(data) if isinstance(data, str) else bytes(data)[:written]
            )
        return written

    def flush(self) -> None:
        if current_run.get() is None or not console.are_jobs_muted:
            self._real.flush()

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    def __enter__(self) -> _Tee:
        return self

    def __exit__(self, *_: object) -> None:
        self._real.close()


@io.TextIOBase.register
class _TextTee(_Tee):
    @functools.cached_property
    def buffer(self) -> _Tee:
        return _Tee(self._real.buffer, self._stream, self._patch)


class _Patch:
    """One installation. Once removed it only passes things on, for whoever still holds a part."""

    def __init__(self) -> None:
        self.is_active = True
        self._replaced: list[tuple[object, str, object, object]] = []
        for name, stream in _STREAMS.items():
            if getattr(sys, name) is not None:
                self._replace(sys, name, _TextTee(getattr(sys, name), stream, self))
        # Not a handler: one on the root would disable basicConfig, and miss loggers that do not
        # propagate. Every record passes here exactly once.
        self._replace(logging.Logger, "callHandlers", self._wrap(logging.Logger.callHandlers))

    def _replace(self, owner: object, name: str, ours: object) -> None:
        self._replaced.append((owner, name, getattr(owner, name), ours))
        setattr(owner, name, ours)

    def _wrap(self, call_handlers: Callable[..., None]) -> Callable[..., None]:
        def call_handlers_and_copy(logger: logging.Logger, record: logging.LogRecord) -> None:
            run = current_run.get()
            if run is not None and console.are_jobs_muted:
                return None
            if run is None or not self.is_active:
                return call_handlers(logger, record)
            with writing_to(None):  # A handler may well write to a tee.
                call_handlers(logger, record)
            try:
                text = _FORMATTER.format(record)
            except Exception as error:  # Logging never raises into its caller.
                text = f"{record.levelname} {record.name}: cannot format {record.msg!r}: {error}"
            run.write(STDERR if record.levelno >= logging.ERROR else STDOUT, encode(text + "\n"))

        return call_handlers_and_copy

    def remove(self) -> None:
        self.is_active = False
        for owner, name, original, ours in self._replaced:
            if getattr(owner, name) is ours:
                setattr(owner, name, original)


class _Console:
    """Patched for as long as any worker captures."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._patch: _Patch | None = None
        self.are_jobs_muted = False

    @contextlib.contextmanager
    def captured(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            self._patch = self._patch or _Patch()
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()

    def _restore(self) -> None:
        if self._patch:
            self._patch.remove()
        self._patch = None

    def mute_jobs(self) -> None:
        """For the exit. Python aborts if it ends a daemon thread that holds a stream's lock."""
        self.are_jobs_muted = True
        self._patch = self._patch or _Patch()
        time.sleep(0.05)  # For writes that are under way.

    def leave_parent(self) -> None:
        self._restore()
        self._lock, self._users = threading.Lock(), 0
        current_run.set(None)


console = _Console()
os.register_at_fork(after_in_child=console.leave_parent)
