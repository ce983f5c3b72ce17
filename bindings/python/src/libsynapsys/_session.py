"""One native worker from start to stop, and the two threads that serve it.

Native code never calls Python: one thread waits for events, and another hands messages to
`logging`, so that a slow handler delays no command.
"""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import TYPE_CHECKING

from . import _native
from ._capture import console, current_run
from ._errors import PREFIX, SynapsysStartupError
from ._process import Process, ProcessType
from ._run import Run
from ._settings import Settings, naming_keywords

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

_unfinished: set[Session] = set()
_live_runs: set[Future[None]] = set()


class Session:
    def __init__(self, settings: Settings, logger: logging.Logger, processes: Iterable[Process]):
        self.native = settings.new_worker()
        self.is_launched = self.is_closing = self.is_abandoned = False
        self.started, self.finished = _uncancellable(), _uncancellable()
        self._settings, self._logger = settings, logger
        self._budget_ms = settings.budget_ms
        self._loop: AbstractEventLoop | None = None
        self._processes: dict[str, Process] = {}
        self._runs: dict[str, Run] = {}
        self._messages: SimpleQueue[tuple[int, str] | None] = SimpleQueue()
        self._courier = threading.Thread(target=self._deliver, name="synapsys-log", daemon=True)
        for process in processes:
            self.register(process)

    def register(self, process: Process) -> None:
        name, straggler = process.name, process.last_run_ended
        # Before the library knows it, because a start can follow at once.
        is_new = self._processes.setdefault(name, process) is process
        try:
            self.native.register(name, _KINDS[process.kind])
        except Exception:
            if is_new:
                del self._processes[name]
            raise
        if straggler is not None and not straggler.done():
            # A run from before the last stop. Until it ends, a new one would overlap it.
            self.native.set_state_known(name, False)
            straggler.add_done_callback(lambda _: self.native.set_state_known(name, True))

    def launch(self, loop: AbstractEventLoop | None) -> None:
        """The outcome arrives in `started`, so that the caller's wait can be interrupted."""
        self.is_launched, self._loop = True, loop
        if not self._settings.public["enabled"]:
            return self.started.set_result(None)
        _unfinished.add(self)
        try:
            threading.Thread(target=self._serve, name="synapsys-events", daemon=True).start()
        except RuntimeError as error:
            self._finish(error)

    def close(self, budget_ms: int | None = None) -> None:
        """Begins the shutdown. Its end arrives in `finished`."""
        if self.is_closing:
            return
        self.is_closing = True
        self._budget_ms = self._budget_ms if budget_ms is None else budget_ms
        self.native.request_shutdown()
        if not self._settings.public["enabled"]:
            self.finished.set_result(None)

    def would_wait_for_itself(self) -> bool:
        mine = current_run.get()
        is_in_a_run = any(run.native is mine for run in self._runs.copy().values())
        return is_in_a_run or threading.current_thread() is self._courier

    def _serve(self) -> None:
        failure, deadline = None, time.monotonic() + _LOG_GRACE_SECONDS
        captures = self._settings.public["capture_console"]
        try:
            self._courier.start()
            with console.captured() if captures else contextlib.nullcontext():
                with naming_keywords():
                    self.native.start()
                self.started.set_result(None)
                self._dispatch(_native.FOREVER)
                deadline = time.monotonic() + self._budget_ms / 1000 + _LOG_GRACE_SECONDS
                self.native.shutdown(self._budget_ms)
                self._dispatch(0)
        except Exception as error:
            failure = error
        self._messages.put(None)
        if self._courier.is_alive():
            self._courier.join(deadline - time.monotonic())
        self._finish(failure)

    def _finish(self, failure: Exception | None) -> None:
        self.is_closing = True
        _unfinished.discard(self)
        if isinstance(failure, RuntimeError):
            failure = SynapsysStartupError(f"{PREFIX}cannot start a thread: {failure}")
        self.finished.set_result(None)
        if not self.started.done():
            self.started.set_exception(failure)
        elif failure is not None:
            raise failure

    def _dispatch(self, timeout_ms: int) -> None:
        """Returns at the shutdown request, which comes after the stop of every run."""
        while (event := self.native.next_event(timeout_ms)) is not None:
            text = event.text.decode()
            if event.kind == _native.EVENT_START:
                self._begin_run(text)
            elif event.kind == _native.EVENT_STOP:
                run = self._runs.get(text)
                if run is not None and run.native.should_stop():
                    run.stop()
            elif event.kind == _native.EVENT_LOG:
                self._messages.put((event.level, text))
            elif event.kind == _native.EVENT_SHUTDOWN:
                return

    def _begin_run(self, name: str) -> None:
        native = self.native.accept(name)
        if native is not None:
            process = self._processes[name]
            self._runs[name] = run = Run(process, native, self._loop, self._log_error)
            process.last_run_ended = run.ended
            _live_runs.add(run.ended)
            run.ended.add_done_callback(_live_runs.discard)
            run.launch()

    def _log_error(self, message: str) -> None:
        if self._settings.public["log_level"] != "silent":
            self._messages.put((_native.LOG_ERROR, PREFIX + message))

    def _deliver(self) -> None:
        current_run.set(None)
        for level, text in iter(self._messages.get, None):
            with contextlib.suppress(Exception):  # A broken logger must not lose later messages.
                getattr(self._logger, _LOG_METHODS[level])(text)


def _uncancellable() -> Future[None]:
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    return future


@atexit.register
def _stop_at_exit() -> None:
    sessions = [session for session in _unfinished.copy() if not session.is_abandoned]
    for session in sessions:
        session.close()
    with contextlib.suppress(KeyboardInterrupt):
        for session in sessions:
            session.finished.result()
    if _live_runs:
        console.mute_jobs()


os.register_at_fork(after_in_child=_unfinished.clear)
os.register_at_fork(after_in_child=_live_runs.clear)
