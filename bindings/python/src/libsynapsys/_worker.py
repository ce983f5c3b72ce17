"""The worker, as an application sees it."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ._errors import PREFIX, SynapsysConfigError, SynapsysStartupError
from ._process import Process, ProcessType, RegisteredProcess
from ._session import Session
from ._settings import Duration, Settings, budget_ms

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

F = TypeVar("F", bound=Callable[..., object])
OnStop = Callable[[], object]

_workers: weakref.WeakSet[Synapsys] = weakref.WeakSet()


class Synapsys:
    """A worker: a set of functions that Core's operators can start and stop.

    Every setting is a keyword, such as `core_url`, and beats its environment variable. A bad one
    raises `SynapsysConfigError` here, and a missing one at `start`.
    """

    def __init__(self, *, logger: logging.Logger | None = None, **settings: object) -> None:
        self._logger = logging.getLogger("libsynapsys") if logger is None else logger
        if not all(hasattr(self._logger, name) for name in ("debug", "info", "warning", "error")):
            raise SynapsysConfigError(f"{PREFIX}logger must be a logging.Logger, or act like one")
        self._settings = Settings(settings)
        self._processes: list[Process] = []
        # Re-entrant, for a signal handler that calls stop(). Never held across a wait.
        self._lock = threading.RLock()
        self._session: Session | None = None
        self._previous: Session | None = None
        _workers.add(self)

    @property
    def config(self) -> Mapping[str, Any]:
        """The settings in force, without the token. Durations are in seconds."""
        return self._settings.public

    @property
    def processes(self) -> tuple[RegisteredProcess, ...]:
        """A snapshot of every process, in the order of registration."""
        rows = (self._session or self._open_session()).native.status()["processes"]
        fields = ("name", "type", "currentState", "ackToken", "runId")
        return tuple(RegisteredProcess(*(row[field] for field in fields)) for row in rows)

    @property
    def is_started(self) -> bool:
        session = self._session
        is_open = session is not None and session.started.done() and not session.is_closing
        return is_open and bool(self.config["enabled"])

    def register_endless(
        self, function: F, *, name: str | None = None, on_stop: OnStop | None = None
    ) -> F:
        """Adds a process that runs until it is told to stop. Returns `function` unchanged."""
        self._register(Process(ProcessType.ENDLESS, function, name, on_stop))
        return function

    def register_progressive(
        self, function: F, *, name: str | None = None, on_stop: OnStop | None = None
    ) -> F:
        """Adds a process that finishes by itself. Returns `function` unchanged."""
        self._register(Process(ProcessType.PROGRESSIVE, function, name, on_stop))
        return function

    @overload
    def endless(
        self, function: F, *, name: str | None = None, on_stop: OnStop | None = None
    ) -> F: ...
    @overload
    def endless(
        self, function: None = None, *, name: str | None = None, on_stop: OnStop | None = None
    ) -> Callable[[F], F]: ...
    def endless(
        self, function: F | None = None, *, name: str | None = None, on_stop: OnStop | None = None
    ) -> F | Callable[[F], F]:
        """`register_endless` as a decorator, with or without arguments."""
        if function is None:
            return lambda body: self.register_endless(body, name=name, on_stop=on_stop)
        return self.register_endless(function, name=name, on_stop=on_stop)

    @overload
    def progressive(
        self, function: F, *, name: str | None = None, on_stop: OnStop | None = None
    ) -> F: ...
    @overload
    def progressive(
        self, function: None = None, *, name: str | None = None, on_stop: OnStop | None = None
    ) -> Callable[[F], F]: ...
    def progressive(
        self, function: F | None = None, *, name: str | None = None, on_stop: OnStop | None = None
    ) -> F | Callable[[F], F]:
        """`register_progressive` as a decorator, with or without arguments."""
        if function is None:
            return lambda body: self.register_progressive(body, name=name, on_stop=on_stop)
        return self.register_progressive(function, name=name, on_stop=on_stop)

    def _register(self, process: Process) -> None:
        with self._lock:
            self._open_session().register(process)
            self._processes.append(process)

    def _open_session(self) -> Session:
        """A native worker starts only once, so each start after a stop gets a new one."""
        with self._lock:
            if self._session is None or self._session.is_closing:
                self._previous = self._session
                self._session = Session(self._settings, self._logger, self._processes)
            return self._session

    def _still_stopping(self) -> Session | None:
        for session in (self._session, self._previous):
            if session is not None and session.is_closing and not session.finished.done():
                if session.would_wait_for_itself():
                    raise SynapsysStartupError(f"{PREFIX}a job cannot restart its own worker")
                return session
        return None

    def _launch(self, loop: AbstractEventLoop | None) -> Session:
        with self._lock:
            session = self._open_session()
            if not session.is_launched:
                session.launch(loop)
            return session

    def start(self) -> Synapsys:
        """Begins to beat, and returns. Each run of an `async` job gets an event loop of its own."""
        if stopping := self._still_stopping():
            stopping.finished.result()
        session = self._launch(None)
        with _abandoned_if_interrupted(session):
            session.started.result()
        return self

    async def start_async(self) -> Synapsys:
        """Like `start`, but `async` jobs run on the calling event loop."""
        import asyncio  # Slow to import, and most workers never need it.

        if stopping := self._still_stopping():
            await asyncio.wrap_future(stopping.finished)
        session = self._launch(asyncio.get_running_loop())
        with _abandoned_if_interrupted(session):
            await asyncio.wrap_future(session.started)
        return self

    def _close(self, timeout: Duration | None) -> Session | None:
        """Returns the session to wait for, if there is one."""
        budget = None if timeout is None else budget_ms(timeout)
        with self._lock:
            session = (
                self._session if self._session and self._session.is_launched else self._previous
            )
            if session is None:
                return None
            session.close(budget)
        return None if session.is_abandoned or session.would_wait_for_itself() else session

    def stop(self, timeout: Duration | None = None) -> Synapsys:
        """Stops the jobs and sends a final beat, within `timeout` or else `shutdown_timeout`.

        Called from a job, it only begins that, and returns.
        """
        if session := self._close(timeout):
            with _abandoned_if_interrupted(session):
                session.finished.result()
        return self

    async def stop_async(self, timeout: Duration | None = None) -> Synapsys:
        """Like `stop`, while the event loop runs on, as its jobs need it to."""
        import asyncio

        if session := self._close(timeout):
            with _abandoned_if_interrupted(session):
                await asyncio.wrap_future(session.finished)
        return self

    def run_forever(self) -> None:
        """Starts, serves until SIGTERM, Ctrl-C or `stop`, and shuts down.

        A second signal interrupts the shutdown. Only the main thread can take signals.
        """
        try:
            with contextlib.suppress(KeyboardInterrupt), _sigterm_interrupts():
                self.start()
                if session := self._session:
                    session.finished.result()
        finally:
            self.stop()

    def __enter__(self) -> Synapsys:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Synapsys:
        return await self.start_async()

    async def __aexit__(self, *_: object) -> None:
        await self.stop_async()

    def _leave_parent(self) -> None:
        self._lock, self._session, self._previous = threading.RLock(), None, None
        for process in self._processes:
            process.last_run_ended = None


@contextlib.contextmanager
def _abandoned_if_interrupted(session: Session) -> Iterator[None]:
    """Whoever interrupts a wait does not want it back, from a `finally` block or at exit."""
    try:
        yield
    except BaseException:
        session.is_abandoned = session.is_closing or not session.started.done()
        session.close()
        raise


@contextlib.contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                previous = signal.signal(number, signal.default_int_handler)
                restore.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield


def _leave_parent() -> None:
    for worker in _workers:
        worker._leave_parent()


os.register_at_fork(after_in_child=_leave_parent)
