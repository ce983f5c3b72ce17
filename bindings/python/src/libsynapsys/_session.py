"""One native worker from start to stop, and the two threads that serve it.

Native code never calls Python, and Python never waits in native code: one thread polls for events,
and another hands messages to `logging`, so that a slow handler delays no command.
"""

from __future__ import annotations

import contextlib
import logging
import signal
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING

from . import _exit, _native, _platform
from ._capture import console
from ._context import current_run, enclosing_run, writing_to
from ._errors import PREFIX, SynapsysError, SynapsysStartupError
from ._process import Process, ProcessType
from ._run import Run
from ._settings import Settings

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_KINDS = {ProcessType.ENDLESS: _native.ENDLESS, ProcessType.PROGRESSIVE: _native.PROGRESSIVE}
_LOG_METHODS = {
    _native.LOG_DEBUG: "debug",
    _native.LOG_INFO: "info",
    _native.LOG_WARNING: "warning",
    _native.LOG_ERROR: "error",
}
# How long past the shutdown budget a slow log handler is waited for.
_LOG_GRACE_SECONDS = 0.25


class Session:
    def __init__(
        self, settings: Settings, logger: logging.Logger, processes: Mapping[str, Process]
    ) -> None:
        """`processes` stays the worker's, which tells `register` of each later one."""
        self.native = _native.NativeWorker(like=settings.template)
        self.loop: AbstractEventLoop | None = None
        # Each only ever becomes true, so neither threads nor signal handlers need a lock for them.
        self.has_started = self.is_closing = self.is_finished = False
        self._is_served = self._events_have_ended = False
        # The user has interrupted `stop`, so the program's exit does not wait either.
        self.is_abandoned = False
        self.failure: SynapsysError = SynapsysStartupError(f"{PREFIX}it was stopped")
        self._config, self._logger, self._processes = settings.public, logger, processes
        self._log_deadline = 0.0
        self._has_messages = threading.Event()
        self._threads: list[threading.Thread] = []
        # A run's threads keep it alive, so its entry and its functions go when they have ended.
        self._runs: weakref.WeakValueDictionary[str, Run] = weakref.WeakValueDictionary()
        # The ends of runs that outlived an earlier session, by process name.
        self._leftovers: dict[str, Future[None]] = {}
        for process in processes.values():
            self.register(process)

    def register(self, process: Process) -> None:
        self.native.register(process.name, _KINDS[process.kind])
        self._hold_back_for_leftover(process.name)

    def follow(self, previous: Session) -> None:
        """Begins no run beside one of the same name that `previous`, now finished, has left."""
        ends = previous._leftovers | {name: run.ended for name, run in previous._runs.items()}
        self._leftovers = {name: end for name, end in ends.items() if not end.done()}
        for name in self._leftovers:
            self._hold_back_for_leftover(name)

    def _hold_back_for_leftover(self, name: str) -> None:
        if (end := self._leftovers.get(name)) is not None:
            self.native.set_state_known(name, False)
            end.add_done_callback(lambda _: self.native.set_state_known(name, True))

    def launch(self, loop: AbstractEventLoop | None) -> None:
        """Does not wait. Either `has_started` follows, or `is_finished` with a `failure`."""
        self.loop = loop
        self.native.begin_start()
        if self._config["enabled"]:
            self._start_thread("synapsys-events", self._serve)
        else:
            self._log_messages()
            self.has_started = True

    def close(self, budget: float | None = None) -> None:
        """Begins the shutdown, and `is_finished` follows. The first budget counts."""
        budget = self._config["shutdown_timeout"] if budget is None else budget
        if not self.is_closing:
            self._log_deadline = time.monotonic() + budget + _LOG_GRACE_SECONDS
            self.is_closing = True
        # This is done each time, since a signal may have cut the first call short.
        self.native.begin_shutdown(round(budget * 1000))
        if not self._is_served:
            # No run has begun or now can, and there may never be a thread to see the end.
            self.is_finished = True

    def has_runs(self) -> bool:
        runs = (reference() for reference in self._runs.valuerefs())
        return any(run and not run.ended.done() for run in runs)

    def would_wait_for_caller(self) -> bool:
        """Whether the shutdown cannot finish until the calling code has returned."""
        callers = current_run.get(), enclosing_run.get()
        # `valuerefs` takes a snapshot, so another thread may add a run meanwhile.
        runs = (reference() for reference in self._runs.valuerefs())
        if any(run and run.native in callers and not run.ended.done() for run in runs):
            return True
        return threading.current_thread() in self._threads or _is_in_a_log_handler()

    def _start_thread(self, name: str, target: Callable[[], None]) -> threading.Thread:
        thread = threading.Thread(target=target, name=name, daemon=True)
        self._threads.append(thread)
        try:
            with writing_to(None):
                thread.start()
        except RuntimeError as error:
            # An interrupted `Thread.start` can trip over its own lock.
            if isinstance(error.__context__, KeyboardInterrupt):
                raise error.__context__ from None
            raise SynapsysStartupError(f"{PREFIX}cannot start a thread: {error}") from None
        return thread

    def _serve(self) -> None:
        self._is_served = True
        _exit.sessions.add(self)
        log_thread = None
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(_exit.order.in_place())
                if self._config["capture_console"]:
                    stack.enter_context(console.in_place())
                wait = stack.enter_context(_platform.waiting_for_events(self.native))
                log_thread = self._start_thread(_exit.LOG_THREAD, self._keep_logging)
                while not self._events_have_ended:
                    if event := self.native.next_event():
                        self._handle(event)
                    else:
                        wait()
        except SynapsysStartupError as error:
            self.failure = error
        finally:
            self.close(0)
            for run in list(self._runs.values()):
                run.end_protection()
            self._events_have_ended = True
            self._has_messages.set()
            if log_thread is not None:
                log_thread.join(max(0, self._log_deadline - time.monotonic()))
            _exit.sessions.discard(self)
            self.is_finished = True

    def _handle(self, event: _native.Event) -> None:
        if event.kind == _native.EVENT_START:
            self._start_run(event.text.decode())
        elif event.kind == _native.EVENT_STOP:
            if run := self._runs.get(event.text.decode()):
                run.stop()
        elif event.kind == _native.EVENT_BEGIN:
            if run := self._runs.get(event.text.decode()):
                run.may_begin.set()
        elif event.kind == _native.EVENT_MESSAGES:
            self._has_messages.set()
        elif event.kind == _native.EVENT_STARTED and event.level == _native.OK:
            self.has_started = True
        elif event.kind == _native.EVENT_STARTED:
            self.failure = _native.error_for(event.level, event.text)
            self.close(0)
        elif event.kind == _native.EVENT_FINISHED:
            self._events_have_ended = True

    def _start_run(self, name: str) -> None:
        if name in self._leftovers and not self._leftovers[name].done():
            return  # It has just been registered, and `register` is about to withdraw this start.
        native = self.native.reserve(name.encode())
        # A process that has just been removed is missing, and its reserved start is withdrawn.
        if native is not None and (process := self._processes.get(name)) is not None:
            budget = self._config["shutdown_timeout"]
            self._runs[name] = run = Run(process, native, self.loop, self.native.log, budget)
            run.launch()

    def _keep_logging(self) -> None:
        is_last_round = False
        while not is_last_round:
            self._has_messages.wait()
            self._has_messages.clear()
            is_last_round = self._events_have_ended
            self._log_messages()

    def _log_messages(self) -> None:
        while message := self.native.next_message():
            with contextlib.suppress(Exception):  # A broken logger must not lose later messages.
                getattr(self._logger, _LOG_METHODS[message.level])(message.text.decode())


def _is_in_a_log_handler() -> bool:
    """On any thread a handler holds its lock, which the jobs and the log thread may need."""
    handlers = map(signal.getsignal, signal.valid_signals())
    of_signals = {getattr(handler, "__code__", None) for handler in handlers}
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code in of_signals:
            return False  # What lies below is only what the signal has interrupted.
        if frame.f_globals is vars(logging) and frame.f_code.co_name == "handle":
            return True
    return False
