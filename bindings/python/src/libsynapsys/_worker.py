"""The worker, as an application sees it."""

from __future__ import annotations

import contextlib
import json
import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, overload

from . import _forks, _signals, _uwsgi
from ._errors import PREFIX, SynapsysConfigError, SynapsysError, SynapsysStartupError
from ._process import Hook, Process, ProcessType
from ._session import Session
from ._settings import Settings, naming_keywords, seconds
from ._status import RegisteredProcess, registered_process
from ._waits import wait_despite_cancellation, wait_until, wait_until_async

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from typing_extensions import Unpack

    from ._settings import Duration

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
# How soon `run_forever` notices a signal that another thread took, or that thread's `stop`.
_SERVING_PAUSE_SECONDS = 0.25


class Synapsys:
    """A worker: a set of functions that Core's operators can start and stop.

    Every setting is a keyword, such as `core_url`, and beats its environment variable. A bad one
    raises `SynapsysConfigError` here, and a missing one at `start`. A duration is a string with a
    unit, a `timedelta`, or a number of milliseconds; one between 0 and 100 is refused as ambiguous.

    A script that exits without `stop` is stopped once its last non-daemon thread has ended, and
    before Python shuts executors down. A job that outlives the budget is then muted, and ends with
    the interpreter.

    In a forked child the parent's worker is stopped, without a word to Core, and `start` works. It
    has the parent's `worker_name`, so it stands by until the parent's worker has stopped.
    """

    def __init__(self, *, logger: logging.Logger | None = None, **settings: object) -> None:
        self._logger = logging.getLogger("libsynapsys") if logger is None else logger
        if not all(hasattr(self._logger, name) for name in ("debug", "info", "warning", "error")):
            raise SynapsysConfigError(f"{PREFIX}logger must be a logging.Logger, or act like one")
        self._settings = Settings(settings)
        self._processes: dict[str, Process] = {}
        # Re-entrant, for a signal handler that calls stop(). Never held across a wait.
        self._lock = threading.RLock()
        # A native worker starts only once, so each start has a session of its own. These are the
        # one that was launched last, and one that takes registrations for the start to come.
        self._session: Session | None = None
        self._next_session: Session | None = None
        _workers.add(self)

    @property
    def config(self) -> Mapping[str, Any]:
        """The settings, without the token. Durations are in seconds, and can be passed back.

        The result of arithmetic on one is a bare number, and so is taken for milliseconds.
        """
        return self._settings.public

    def status(self) -> dict[str, Any]:
        """The library's account of its connection, counters and processes, for a health check.

        After a stop it is the last status, until the next start.
        """
        _forks.notice()
        return dict(json.loads((self._session or self._open_session()).native.status()))

    @property
    def processes(self) -> tuple[RegisteredProcess, ...]:
        """A snapshot of every process, in the order of registration."""
        _forks.notice()
        session = self._session
        if session is None or (session.is_finished and self._next_session):
            session = self._open_session()
        rows = json.loads(session.native.status())["processes"]
        return tuple(registered_process(row) for row in rows)

    @property
    def is_started(self) -> bool:
        """Whether it is beating. `status()` says whether Core answers."""
        _forks.notice()
        session = self._session
        is_open = session is not None and session.has_started and not session.is_closing
        return is_open and bool(self.config["enabled"])

    def register_endless(self, function: F, **options: Unpack[JobOptions]) -> F:
        """Adds a process that runs until it is told to stop. Returns `function` unchanged.

        The function takes no argument, or a `StopSignal`. Each run has a new thread. The options:

        - `name` is the function's own by default.
        - `on_stop` runs on another thread as soon as a stop arrives, to unblock the job.
        - `after_stop` runs once a stopped job has returned. Either hook may be `async`, and the run
          ends only after both. An error in one is logged, and fails nothing.
        - `own_tasks=False` lets the tasks that an `async` job creates outlive its run. Otherwise
          they are cancelled, each with a warning, and awaited before the process is `idle`. A
          thread from `asyncio.to_thread` is not waited for.
        """
        return self._register(ProcessType.ENDLESS, function, options)

    def register_progressive(self, function: F, **options: Unpack[JobOptions]) -> F:
        """Adds a process that finishes by itself. It is otherwise like `register_endless`.

        A run that learns of the worker's shutdown was cut short, and is `failed` however it ends.
        It has learned of it if its signal or the signal's `event` told it so, if it was cancelled,
        or if its `on_stop` was called. An `after_stop` does not count.
        """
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
            session = self._open_session()
            # It is listed before the library knows it, because a start can follow at once.
            is_new = self._processes.setdefault(process.name, process) is process
            try:
                session.register(process)
            except Exception:
                if is_new:
                    del self._processes[process.name]
                raise
        return function

    def remove(self, name: str) -> None:
        """The process takes no more starts, and goes once Core has heard its last state.

        Its functions are let go once its last run has ended. If the name is registered again, no
        run begins beside the old one.
        """
        _forks.notice()
        with self._lock:
            # This reference outlasts the lock, so no finalizer of the application runs under it.
            process = self._processes.get(name.strip())
            if process is None:
                raise SynapsysConfigError(f"{PREFIX}no process is named {name!r}")
            # The library goes first, so that it offers no start of a process that is not listed.
            for session in (self._session, self._next_session):
                if session is not None:
                    session.native.remove(process.name)
            del self._processes[process.name]

    def _open_session(self) -> Session:
        """Returns the session that takes registrations."""
        with self._lock:
            if self._session is not None and not self._session.is_closing:
                return self._session
            if self._next_session is None:
                self._next_session = Session(self._settings, self._logger, self._processes)
            return self._next_session

    def start(self) -> Synapsys:
        """Begins to beat, and returns. Each run of an `async` job gets an event loop of its own.

        After `stop` it is a restart, so endless jobs resume. It stands by until any run that is
        left over has ended.

        Where uWSGI is about to fork, with neither `--lazy-apps` nor `--py-call-uwsgi-fork-hooks`,
        it only checks the settings. Each of uWSGI's workers then starts, after the application's
        `post_fork_hook`; with `state_dir="off"` only the first does. A failure there is logged.
        `run_forever` and `start_async` are not put off, since their thread or loop would not
        survive the fork.
        """
        if self.config["enabled"] and _uwsgi.will_fork_unsafely():
            with naming_keywords():
                self._settings.template.check_settings()
            _uwsgi.install_hook()
            _uwsgi.after_fork.add(self._start_in_uwsgi_child)
        else:
            self._start_here()
        return self

    def _start_in_uwsgi_child(self, worker_id: int) -> None:
        # Without a record no child would stand by, so only the first may start.
        if worker_id == 1 or (worker_id > 1 and self.config["state_dir"] != "off"):
            try:
                self._start_here()
            except SynapsysError as error:
                self._logger.error(str(error))

    def _start_here(self) -> Session:
        if stopping := self._stopping_session():
            wait_until(lambda: stopping.is_finished)
        with self._starting(None) as session:
            wait_until(lambda: session.has_started or session.is_finished)
        return session

    async def start_async(self) -> Synapsys:
        """Like `start`, but `async` jobs run on the calling event loop. End it with `stop_async`.

        The loop has a task factory while a job runs, and the job's tasks bypass any earlier one.

        A program may cancel every task, as `asyncio.run` does, before or after it stops the worker.
        A job is then cancelled once, perhaps while its `stop_reason` is still None. Further
        cancellations from outside it wait for up to `shutdown_timeout`, so that its `finally` can
        finish. Its run stays `running` for as long again, so that an endless job resumes if the
        worker's stop follows. If none does, the `CancelledError` fails it. An `async` hook gets a
        loop of its own if this one has ended.
        """
        import asyncio  # Slow to import, and most workers never need it.

        if stopping := self._stopping_session():
            await wait_until_async(lambda: stopping.is_finished)
        with self._starting(asyncio.get_running_loop()) as session:
            await wait_until_async(lambda: session.has_started or session.is_finished)
        return self

    def _stopping_session(self) -> Session | None:
        """Returns the session that must finish before a start, if there is one."""
        _forks.notice()
        session = self._session
        if session is None or session.is_finished or not session.is_closing:
            return None
        if session.would_wait_for_caller():
            raise SynapsysStartupError(f"{PREFIX}a job or a log handler cannot restart the worker")
        session.close()
        return session

    @contextlib.contextmanager
    def _starting(self, loop: AbstractEventLoop | None) -> Iterator[Session]:
        """The caller waits within this. A start that fails or is interrupted is undone."""
        session = None
        try:
            with naming_keywords():
                with self._lock:
                    session = previous = self._session
                    if session is None or session.is_finished:
                        session = self._open_session()
                        if previous is not None:
                            session.follow(previous)
                        self._session, self._next_session = session, None
                        session.launch(loop)
                yield session
                if not session.has_started:
                    raise session.failure
        except BaseException:
            if session is not None and session is self._session:
                session.close(None if session.has_started else 0)
            raise

    def _close(self, timeout: Duration | None) -> Session | None:
        """Begins the shutdown, and returns the session if the caller can wait for it."""
        budget = None if timeout is None else seconds(timeout)
        _forks.notice()
        _uwsgi.after_fork.discard(self._start_in_uwsgi_child)
        with self._lock:
            if (session := self._session) is None:
                return None
            session.close(budget)
        return None if session.would_wait_for_caller() else session

    def _end_of_stop(self, timeout: Duration | None) -> Callable[[Session], bool]:
        """Returns what a call of `stop` that is about to be made waits for."""
        if timeout is None or self._session is None or not self._session.is_closing:
            return lambda session: session.is_finished
        deadline = time.monotonic() + seconds(timeout)
        return lambda it: it.is_finished and (not it.has_runs() or time.monotonic() > deadline)

    def stop(self, timeout: Duration | None = None) -> Synapsys:
        """Stops the jobs and sends a final beat, within `timeout` or else `shutdown_timeout`.

        Called from a job, a hook or a log handler, it only begins that, and returns. A later call
        with a timeout also waits, for that long, for jobs that have outlived the first. Core
        shows those as `stopping` until the next launch.

        Interrupting it ends only the wait, and it can be called again. After Ctrl-C or `sys.exit`
        has done that, the program's exit does not wait, and Core may not hear the last states.
        """
        is_over = self._end_of_stop(timeout)
        if session := self._close(timeout):
            try:
                wait_until(lambda: is_over(session))
            except (KeyboardInterrupt, SystemExit):
                session.is_abandoned = True
                raise
        return self

    async def stop_async(self, timeout: Duration | None = None) -> Synapsys:
        """Like `stop`, while the event loop runs on. Cancelling it ends only this wait.

        `asyncio.run` still keeps the jobs' loop open until the shutdown is over, and a cancelled
        `async with` is left only then.
        """
        import asyncio

        is_over = self._end_of_stop(timeout)
        if session := self._close(timeout):
            if session.loop is asyncio.get_running_loop():
                # As a task that outlives this call, it keeps `asyncio.run` from closing the loop
                # under the jobs.
                await asyncio.shield(wait_despite_cancellation(lambda: is_over(session)))
            else:
                await wait_until_async(lambda: is_over(session))
        return self

    def run_forever(self) -> None:
        """Starts, serves until SIGTERM, Ctrl-C or `stop`, and shuts down.

        A second signal interrupts the shutdown. Only the main thread can take signals.
        """
        try:
            with contextlib.suppress(KeyboardInterrupt), _signals.interrupted_by_sigterm():
                session = self._start_here()
                wait_until(lambda: session.is_finished, _SERVING_PAUSE_SECONDS)
        finally:
            self.stop()

    def __enter__(self) -> Synapsys:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Synapsys:
        return await self.start_async()

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        if session := self._close(None):
            try:
                await wait_until_async(lambda: session.is_finished)
            except asyncio.CancelledError:
                # Like a task group, the block is not left while its jobs are cleaning up.
                await wait_despite_cancellation(lambda: session.is_finished)
                raise

    def _leave_parent(self) -> None:
        self._lock, self._session, self._next_session = threading.RLock(), None, None


def _leave_parent() -> None:
    for worker in _workers:
        worker._leave_parent()


_forks.in_child(_leave_parent)
