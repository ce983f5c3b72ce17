"""Copies what a job prints to its run."""

from __future__ import annotations

import functools
import io
import sys
import threading
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from . import _forks, _log_queues, _records
from ._context import STREAMS, current_run
from ._native import NativeRun, encode
from ._patches import Patch, SharedPatch

# What jobs have written to a stream that may be a proxy, short of a whole line.
_unfinished: WeakKeyDictionary[NativeRun, dict[tuple[_UnknownTee, int], str]] = WeakKeyDictionary()


class Tee:
    """Stands in for a stream, and copies to the current run what is written to it."""

    # For the exit. Python aborts if it ends a daemon thread that holds a stream's lock.
    are_jobs_muted = False

    def __init__(self, real: Any, stream: int, patch: Patch) -> None:
        self._real, self._stream, self._patch = real, stream, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_real"), name)

    def write(self, data: Any) -> Any:
        run = current_run.get()
        if run is None:
            return _records.write_to_console(self._real, data)
        if Tee.are_jobs_muted:
            return len(data)
        return self._write_to_both(run, data) if self._patch.is_active else self._real.write(data)

    def _write_to_both(self, run: NativeRun, data: Any) -> Any:
        written = self._real.write(data)
        run.write(self._stream, encode(data) if isinstance(data, str) else bytes(data)[:written])
        return written

    def flush(self) -> None:
        if not Tee.are_jobs_muted or current_run.get() is None:
            self._real.flush()

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    def __enter__(self) -> Tee:
        return self

    def __exit__(self, *_: object) -> None:
        self._real.close()


@io.TextIOBase.register
class _TextTee(Tee):
    @functools.cached_property
    def buffer(self) -> Tee:
        return Tee(self._real.buffer, self._stream, self._patch)


class _UnknownTee(_TextTee):
    """Over a stream that may pass lines on to `logging`, as Celery's does."""

    _is_proxy = False

    def _write_to_both(self, run: NativeRun, data: Any) -> Any:
        records = _records.count()
        written = self._real.write(data)
        self._is_proxy |= _records.count() != records
        if self._is_proxy:
            return written
        if not isinstance(data, str):
            data = bytes(data).decode(errors="replace")
        # A proxy may log only at the end of a line, so until then it cannot be told.
        held, key = _unfinished.setdefault(run, {}), (self, threading.get_ident())
        held[key] = held.get(key, "") + data
        if "\n" in data or "\r" in data or len(held[key]) > io.DEFAULT_BUFFER_SIZE:
            self.copy(run, held.pop(key))
        return written

    def copy(self, run: NativeRun, text: str) -> None:
        if not self._is_proxy:
            run.write(self._stream, encode(text))


def finish_lines(run: NativeRun) -> None:
    _log_queues.wait_for_listeners(run)
    for (tee, _), text in list(_unfinished.pop(run, {}).items()):
        tee.copy(run, text)


def _install(patch: Patch) -> None:
    consoles = [it for it in (sys.stdout, sys.stderr) if it is not None]
    for name, stream in STREAMS.items():
        if (real := getattr(sys, name)) is not None:
            kind = _TextTee if isinstance(real, (io.TextIOWrapper, io.StringIO)) else _UnknownTee
            patch.replace(sys, name, kind(real, stream, patch))
    _records.install(patch, consoles, lambda: Tee.are_jobs_muted)


console = SharedPatch(_install)
_forks.in_child(lambda: current_run.set(None))
