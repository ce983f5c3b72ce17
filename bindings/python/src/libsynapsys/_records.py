"""Copies to a job's run those of its log records that a handler writes to the console.

It only watches. A second call of a filter or a formatter would change the application's log.
"""

from __future__ import annotations

import copy
import functools
import logging
from collections.abc import Callable, Collection
from contextvars import ContextVar
from logging.handlers import QueueListener
from typing import Any
from weakref import WeakKeyDictionary

from . import _log_queues
from ._context import current_run, writing_to
from ._log_queues import Origin, fingerprint
from ._native import STDERR, STDOUT, encode
from ._patches import Patch

_CONSOLE_PATHS = (
    *("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/proc/1/fd/1"),
    *("/dev/stderr", "/dev/fd/2", "/proc/self/fd/2", "/proc/1/fd/2"),
)


class _Watch:
    """What one thread's handlers put on the console for a record. Only a job's has an origin."""

    def __init__(self, record: logging.LogRecord, origin: Origin | None) -> None:
        self.record, self.origin = record, origin
        # A text for each handler. The last is that of the handler at work.
        self.texts = [""]

    def during(self, work: Callable[[], Any]) -> Any:
        watching = _watch.set(self)
        try:
            with writing_to(None):  # A handler may well write to a tee.
                return work()
        finally:
            _watch.reset(watching)
            if shown := [text.rstrip("\n") for text in self.texts if text]:
                self.send(_for_core(self.record, shown))

    def send(self, text: str) -> None:
        if self.origin is not None and (run := self.origin.claim()) is not None:
            stream = STDERR if self.record.levelno >= logging.ERROR else STDOUT
            run.write(stream, encode(text + "\n"))


_watch: ContextVar[_Watch | None] = ContextVar("libsynapsys_watch", default=None)
_count: ContextVar[int] = ContextVar("libsynapsys_records", default=0)
# Not an attribute of the record, which a formatter might print, or a handler fail to pickle.
_origins: WeakKeyDictionary[logging.LogRecord, Origin] = WeakKeyDictionary()


class RunLogHandler(logging.Handler):
    """Sends a job's records to its run, whether or not they reach the console.

    Add it to a logger, or to a `QueueListener`. It ignores records that no job logged. Its level,
    filters and formatter apply as usual.
    """

    def __init__(self, level: int | str = logging.NOTSET) -> None:
        super().__init__(level)
        self.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        if (watch := _watch.get()) is not None and watch.origin is not None:
            try:
                # Formatting leaves a traceback on the record, which later handlers would reuse.
                watch.send(self.format(copy.copy(record)))
            except Exception:
                self.handleError(record)


def count() -> int:
    """Rises with each record that the current thread or task logs."""
    return _count.get()


def write_to_console(console: Any, data: Any) -> Any:
    """Writes, and notes the text if a handler is at work."""
    if (watch := _watch.get()) is None:
        return console.write(data)
    records = count()
    watching = _watch.set(None)  # There may be a tee below.
    try:
        written = console.write(data)
    finally:
        _watch.reset(watching)
    if count() == records:  # Otherwise it leads back into `logging`, and perhaps to a file.
        watch.texts[-1] += data if isinstance(data, str) else bytes(data).decode(errors="replace")
    return written


def install(patch: Patch, consoles: Collection[object], are_jobs_muted: Callable[[], bool]) -> None:
    def call_handlers(original: Any, logger: logging.Logger, record: logging.LogRecord) -> None:
        _count.set(_count.get() + 1)
        run = current_run.get()
        if run is None:
            original(logger, record)
        elif not are_jobs_muted():
            _origins[record] = origin = Origin(run)
            _Watch(record, origin).during(lambda: original(logger, record))

    def handle(original: Any, handler: logging.Handler, record: logging.LogRecord) -> Any:
        watch = _watch.get()
        origin = _origins.get(record) if isinstance(record, logging.LogRecord) else None
        if watch is None and origin is None:
            return original(handler, record)
        if watch is None or not _is_about(watch, record, origin):
            # A handler has held this record back, or has logged it while it handled another.
            return _Watch(record, origin).during(lambda: handle(original, handler, record))
        work = functools.partial(original, handler, record)
        if watch.origin is None:
            return work()
        watch.texts.append("")
        if (queue := _log_queues.queue_with_listener(handler)) is not None:
            return _enqueue((id(queue), fingerprint(record)), watch.origin, work)
        # A handler's own `emit` may write to its stream without calling the usual one.
        has_own_emit = not type(handler).emit.__module__.startswith("logging")
        return _spying(handler, consoles, work) if has_own_emit else work()

    def emit(original: Any, handler: logging.Handler, record: logging.LogRecord) -> Any:
        if _watch.get() is None:
            return original(handler, record)
        return _spying(handler, consoles, lambda: original(handler, record))

    # Not a handler: one on the root would disable basicConfig, and miss loggers that do not
    # propagate. Every record passes here exactly once.
    patch.wrap(logging.Logger, "callHandlers", call_handlers)
    patch.wrap(logging.Handler, "handle", handle)
    patch.wrap(logging.StreamHandler, "emit", emit)
    patch.wrap(QueueListener, "handle", _dequeue)


def _enqueue(key: object, origin: Origin, handle: Callable[[], object]) -> object:
    """Calls `handle`, which queues the record unless a filter drops it."""
    _log_queues.add(key, origin)
    passed: object = False
    try:
        passed = handle()
    finally:
        if not passed:
            _log_queues.discard(key, origin)
    return passed


def _dequeue(original: Any, listener: QueueListener, record: logging.LogRecord) -> Any:
    key = (id(getattr(listener, "queue", None)), fingerprint(record))
    if (origin := _log_queues.first(key)) is None:
        return original(listener, record)
    try:
        _origins[record] = origin
        return _Watch(record, origin).during(lambda: original(listener, record))
    finally:
        _log_queues.discard(key, origin)


def _is_about(watch: _Watch, record: logging.LogRecord, origin: Origin | None) -> bool:
    if origin is not None:
        return origin is watch.origin
    # A handler may pass a copy on to another.
    return fingerprint(record) == fingerprint(watch.record)


def _for_core(record: logging.LogRecord, shown: list[str]) -> str:
    """A handler's text if it shows less than the whole message, and otherwise the usual form."""
    # The application's formatter has left these on the record, unless it is an unusual one.
    message = getattr(record, "message", None)
    if not isinstance(message, str):
        return shown[0]
    whole = message
    for more in filter(None, (record.exc_text, record.stack_info)):
        whole = whole.removesuffix("\n") + f"\n{more}"
    whole = whole.rstrip("\n")
    usual = f"{record.levelname} {record.name}: {whole}"
    return next((text for text in shown if whole not in text), usual)


def _is_console(stream: Any, consoles: Collection[object]) -> bool:
    if any(stream is console for console in consoles):
        return True
    try:
        return getattr(stream, "name", None) in _CONSOLE_PATHS or stream.fileno() in (1, 2)
    except Exception:  # It is closed, or no file.
        return False


class _Spy:
    def __init__(self, console: Any) -> None:
        self._console = console

    def __getattr__(self, name: str) -> Any:
        return getattr(self._console, name)

    def write(self, data: Any) -> Any:
        return write_to_console(self._console, data)


def _spying(handler: Any, consoles: Collection[object], work: Callable[[], Any]) -> Any:
    """A handler may mask the text after formatting it, so only its stream can tell."""
    if not _is_console(vars(handler).get("stream"), consoles):
        return work()
    handler.acquire()
    console = handler.stream
    handler.stream = spy = _Spy(console)
    try:
        return work()
    finally:
        if handler.stream is spy:
            handler.stream = console
        handler.release()
