"""The worker, as an application sees it."""

from __future__ import annotations

import contextlib
import logging
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, overload

from . import _forks, _native, _uwsgi
from ._errors import PREFIX, SynapsysConfigError, SynapsysStartupError
from ._process import Hook, Process, ProcessType
from ._session import Session
from ._settings import Settings, naming_keywords, seconds

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from typing_extensions import Unpack

    from ._settings import Duration
    from ._snapshot import RegisteredProcess

    # Making it at run time would load Python's compiler, for a quarter of the import's time.
    class JobOptions(TypedDict, total=False):
        name: str | None
        #: Runs on another thread as soon as a stop arrives, to unblock the job.
        on_stop: Hook | None
        #: Runs after a job that was asked to stop has returned.
        after_stop: Hook | None
        #: With False, the tasks that an async job creates outlive its run.
        own_tasks: bool


F = TypeVar("F", bound=Callable[..., object])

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
        """The settings, without the token. Durations are in seconds, and can be passed back."""
        return self._settings.public

    def status(self) -> dict[str, Any]:
        """The library's account of its connection, counters and processes, for a health check."""
        import json

        _forks.notice()
        return dict(json.loads((self._session or self._open_session()).native.status()))

    @property
    def processes(self) -> tuple[RegisteredProcess, ...]:
        """A snapshot of every process, in the order of registration."""
        from ._snapshot import RegisteredProcess

        state = ("name", "type", "currentState", "ackToken", "runId")
        fields = (*state, "runs", "failures", "lastDurationMs")
        rows = self.status()["processes"]
        return tuple(RegisteredProcess(*(row[field] for field in fields)) for row in rows)

    @property
    def is_started(self) -> bool:
        """Whether it is beating. `status()` says whether Core answers."""
        _forks.notice()
        session = self._session
        is_open = session is not None and session.started.is_reached and not session.is_closing
        return is_open and bool(self.config["enabled"])

    def register_endless(self, function: F, **options: Unpack[JobOptions]) -> F:
        """Adds a process that runs until it is told to stop. Returns `function` unchanged."""
        return self._register(ProcessType.ENDLESS, function, options)

    def register_progressive(self, function: F, **options: Unpack[JobOptions]) -> F:
        """Adds a process that finishes by itself. Returns `function` unchanged."""
        return self._register(ProcessType.PROGRESSIVE, function, options)

    @overload
    def endless(self, function: F, **options: Unpack[JobOptions]) -> F: ...
    @overload
    def endless(self, function: None = None, **options: Unpack[JobOptions]) -> Callable[[F], F]: ...
    def endless(
        self, function: F | None = None, **options: Unpack[JobOptions]
    ) -> F | Callable[[F], F]:
        """`register_endless` as a decorator, with or without arguments."""
        if function is None:
            return lambda body: self.register_endless(body, **options)
        return self.register_endless(function, **options)

    @overload
    def progressive(self, function: F, **options: Unpack[JobOptions]) -> F: ...
    @overload
    def progressive(
        self, function: None = None, **options: Unpack[JobOptions]
    ) -> Callable[[F], F]: ...
    def progressive(
        self, function: F | None = None, **options: Unpack[JobOptions]
    ) -> F | Callable[[F], F]:
        """`register_progressive` as a decorator, with or without arguments."""
        if function is None:
            return lambda body: self.register_progressive(body, **options)
        return self.register_progressive(function, **options)

    def _register(self, kind: ProcessType, function: F, options: JobOptions) -> F:
        process = Process(kind, function, **options)
        _forks.notice()
        with self._lock:
            self._open_session().register(process)
            self._processes.append(process)
        return function

    def remove(self, name: str) -> None:
        """The process takes no more starts, and goes once Core has heard its last state."""
        _forks.notice()
        with self._lock:
            # This reference outlasts the lock, so no finalizer of the application runs under it.
            process = next((it for it in self._processes if it.name == name.strip()), None)
            if process is None:
                raise SynapsysConfigError(f"{PREFIX}no process is named {name!r}")
            for session in (self._open_session(), self._previous):
                if session is not None:
                    session.remove(process.name)
            self._processes.remove(process)

    def _open_session(self) -> Session:
        """A native worker starts only once, so each start after a stop gets a new one."""
        with self._lock:
            if self._session is None or self._session.is_closing:
                self._previous = self._session
                self._session = Session(self._settings, self._logger, self._processes)
            return self._session

    def _still_stopping(self) -> Session | None:
        _forks.notice()
        for session in (self._session, self._previous):
            if session is not None and session.is_closing and not session.finished.is_reached:
                if session.would_wait_for_itself():
                    raise SynapsysStartupError(f"{PREFIX}a job cannot restart its own worker")
                return session
        return None

    def _launch(self, loop: AbstractEventLoop | None) -> Session:
        with self._lock, naming_keywords():
            session = self._open_session()
            if not session.is_launched:
                session.launch(loop)
            return session

    def start(self) -> Synapsys:
        """Begins to beat, and returns. Each run of an `async` job gets an event loop of its own."""
        if stopping := self._still_stopping():
            stopping.finished.wait()
        session = self._launch(None)
        with _abandoned_if_interrupted(session), naming_keywords():
            session.started.wait()
            if self.config["enabled"] and _uwsgi.will_fork_unsafely():
                session.native.log(_native.LOG_WARNING, _uwsgi.WARNING)
                session.settle()
        return self

    async def start_async(self) -> Synapsys:
        """Like `start`, but `async` jobs run on the calling event loop."""
        import asyncio  # Slow to import, and most workers never need it.

        if stopping := self._still_stopping():
            await stopping.finished.wait_async()
        session = self._launch(asyncio.get_running_loop())
        with _abandoned_if_interrupted(session), naming_keywords():
            await session.started.wait_async()
        return self

    def _close(self, timeout: Duration | None) -> Session | None:
        """Returns the session to wait for, if there is one."""
        budget = None if timeout is None else seconds(timeout)
        _forks.notice()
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
                session.finished.wait()
        return self

    async def stop_async(self, timeout: Duration | None = None) -> Synapsys:
        """Like `stop`, while the event loop runs on, as its jobs need it to."""
        if session := self._close(timeout):
            with _abandoned_if_interrupted(session):
                await session.finished.wait_async()
        return self

    def run_forever(self) -> None:
        """Starts, serves until SIGTERM, Ctrl-C or `stop`, and shuts down.

        A second signal interrupts the shutdown. Only the main thread can take signals.
        """
        try:
            with contextlib.suppress(KeyboardInterrupt), _forks.interrupted_by_sigterm():
                self.start()
                if session := self._session:
                    session.finished.wait()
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
        session.is_abandoned = session.is_closing or not session.started.is_reached
        session.close()
        raise


def _leave_parent() -> None:
    for worker in _workers:
        worker._leave_parent()


_forks.in_child(_leave_parent)
