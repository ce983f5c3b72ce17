"""Copies what a job logs to its run, and no more of it than the application's handlers let out."""

from __future__ import annotations

import copy
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from ._context import current_run, writing_to
from ._native import STDERR, STDOUT, encode
from ._patches import Patch

_PLAIN = logging.Formatter("%(message)s")


class _Watch:
    """What becomes of one record."""

    def __init__(self) -> None:
        self.shown: list[str] = []
        # By the handler that is at work.
        self.written: list[str] = []
        self.has_formatted = False


_watch: ContextVar[_Watch | None] = ContextVar("libsynapsys_watch", default=None)
_count: ContextVar[int] = ContextVar("libsynapsys_records", default=0)


def count() -> int:
    """Rises with each record that the current job logs."""
    return _count.get()


def note_written(data: object) -> None:
    if (watch := _watch.get()) is not None and isinstance(data, str):
        watch.written.append(data)


def handlers_of(logger: logging.Logger | None) -> Iterator[logging.Handler]:
    while logger is not None:
        yield from (it for it in logger.handlers if not isinstance(it, logging.NullHandler))
        logger = logger.parent if logger.propagate else None


def install(patch: Patch, are_jobs_muted: Callable[[], bool]) -> None:
    def call_handlers(original: Any, logger: logging.Logger, record: logging.LogRecord) -> None:
        run = current_run.get()
        if run is None:
            original(logger, record)
        elif not are_jobs_muted():
            _count.set(_count.get() + 1)
            watching = _watch.set(watch := _Watch())
            try:
                with writing_to(None):  # A handler may well write to a tee.
                    original(logger, record)
            finally:
                _watch.reset(watching)
            if text := _for_core(record, watch.shown if any(handlers_of(logger)) else None):
                run.write(
                    STDERR if record.levelno >= logging.ERROR else STDOUT, encode(text + "\n")
                )

    # Not a handler: one on the root would disable basicConfig, and miss loggers that do not
    # propagate. Every record passes here exactly once.
    patch.wrap(logging.Logger, "callHandlers", call_handlers)
    patch.wrap(logging.Handler, "handle", _handle)
    patch.wrap(logging.Handler, "format", _format)


def _for_core(record: logging.LogRecord, shown: list[str] | None) -> str | None:
    """A handler's text if it shows less than the whole message, and otherwise the usual form."""
    label, blank = f"{record.levelname} {record.name}: ", copy.copy(record)
    blank.exc_text = None if record.exc_info else record.exc_text
    try:
        whole = _PLAIN.format(blank)
    except Exception as error:  # Logging never raises into its caller.
        return label + f"cannot format the message: {type(error).__name__}"
    if shown is None:
        return label + whole
    return next((text for text in shown if whole not in text), label + whole) if shown else None


def _format(original: Any, handler: logging.Handler, record: logging.LogRecord) -> Any:
    if (watch := _watch.get()) is not None:
        watch.has_formatted = True
    return original(handler, record)


def _handle(original: Any, handler: logging.Handler, record: logging.LogRecord) -> Any:
    watch = _watch.get()
    if watch is None:
        return original(handler, record)
    watching = _watch.set(inner := _Watch())
    try:
        is_custom = not type(handler).emit.__module__.startswith("logging")
        if is_custom and vars(handler).get("stream") is not None:
            passed = _spying(handler, lambda: original(handler, record))
        else:
            passed = original(handler, record)
    finally:
        _watch.reset(watching)
    if passed:
        filtered = passed if isinstance(passed, logging.LogRecord) else record
        # A handler that passes the record to other handlers shows what they do.
        watch.shown += inner.shown or _shown_by(handler, filtered, inner)
    return passed


def _shown_by(handler: logging.Handler, record: logging.LogRecord, seen: _Watch) -> list[str]:
    try:
        if (later := _later_handlers(handler, record)) is not None:
            return [text for it in later for text in _foreseen(it, record)]
        if seen.written:
            return ["".join(seen.written).rstrip("\n")]
        # One that neither wrote nor formatted, such as a bridge to loguru, may hide anything.
        has_formatted = seen.has_formatted or type(handler).format is not logging.Handler.format
        return [handler.format(record)] if has_formatted else []
    except Exception:  # The handler has reported it.
        return []


def _foreseen(handler: logging.Handler, record: logging.LogRecord) -> list[str]:
    passed: Any = handler.filter(record := copy.copy(record))
    if not passed or not isinstance(handler, logging.StreamHandler):
        return []
    return [handler.format(passed if isinstance(passed, logging.LogRecord) else record)]


def _later_handlers(handler: Any, record: logging.LogRecord) -> list[logging.Handler] | None:
    """For a handler that only holds records, those that will get them."""
    kinds = sys.modules.get("logging.handlers")
    if kinds is not None and isinstance(handler, kinds.MemoryHandler):
        return [handler.target] if handler.target else []
    if kinds is None or not isinstance(handler, kinds.QueueHandler):
        return None
    owners = (
        getattr(getattr(it, "_target", None), "__self__", None) for it in threading.enumerate()
    )
    return [
        later
        for owner in owners
        if isinstance(owner, kinds.QueueListener) and owner.queue is handler.queue
        for later in owner.handlers
        if not owner.respect_handler_level or record.levelno >= later.level
    ]


class _Spy:
    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def write(self, data: Any) -> Any:
        note_written(data)
        watching = _watch.set(None)
        try:
            return self._real.write(data)
        finally:
            _watch.reset(watching)


def _spying(handler: Any, handle: Callable[[], Any]) -> Any:
    """A handler's own `emit` may mask the text after formatting it, so only its stream can tell."""
    handler.acquire()
    real = handler.stream
    handler.stream = spy = _Spy(real)
    try:
        return handle()
    finally:
        if handler.stream is spy:
            handler.stream = real
        handler.release()
