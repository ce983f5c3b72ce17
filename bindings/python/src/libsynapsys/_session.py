"""One native worker from start to stop, and the threads that serve it.

Native code never calls Python, and Python never waits in native code: one thread at a time polls
for events, and another hands messages to `logging`, so that a slow handler delays no command.
"""

from __future__ import annotations

import contextlib
import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from . import _exit, _native, _platform
from ._capture import console
from ._context import current_run, writing_to
from ._errors import PREFIX, SynapsysError, SynapsysStartupError
from ._milestone import Milestone
from ._native import NativeWorker
from ._process import Process, ProcessType
from ._run import Run
from ._settings import Settings
from ._turns import Turns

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
# A message about a start or a stop must not take the GIL from the job itself.
_JOBS_HEAD_START_SECONDS = 0.002
# How long a slow log handler can hold up a start that uWSGI's forks will follow.
_SETTLING_SECONDS = 2


class Session:
    def __init__(self, settings: Settings, logger: logging.Logger, processes: Iterable[Process]):
        self.native = NativeWorker(like=settings.template)
        self.is_launched = self.is_closing = self.is_abandoned = self._is_over = False
        self._is_waiting = self._is_delivering = False
        self.started, self.finished = Milestone(), Milestone()
        self._config, self._logger, self._deadline = settings.public, logger, 0.0
        self._loop: AbstractEventLoop | None = None
        self._processes: dict[bytes, Process] = {}
        # A run's threads keep it alive, so its entry and its functions go when they have ended.
        self._runs: weakref.WeakValueDictionary[bytes, Run] = weakref.WeakValueDictionary()
        self._failure: SynapsysError | None = None
        self._turns, self._while_serving = Turns(self._serve), contextlib.ExitStack()
        self._wait: Callable[[], object] | None = None
        self._has_messages = threading.Event()
        self._courier = threading.Thread(
            target=self._keep_delivering, name=_exit.COURIER, daemon=True
        )
        for process in processes:
            self.register(process)

    def register(self, process: Process) -> None:
        name, straggler = process.name, process.last_run_ended
        key = _native.encode(name)
        # Before the library knows it, because a start can follow at once.
        is_new = self._processes.setdefault(key, process) is process
        try:
            self.native.register(name, _KINDS[process.kind])
        except Exception:
            if is_new:
                del self._processes[key]
            raise
        self._processes[key] = process
        if straggler is not None and not straggler.done():
            # A run from before the last stop. Until it ends, a new one would overlap it.
            self.native.set_state_known(name, False)
            straggler.add_done_callback(lambda _: self.native.set_state_known(name, True))

    def remove(self, name: str) -> None:
        # The library goes first, so that it hands out no start for a process that is missing here.
        self.native.remove(name)
        self._processes.pop(_native.encode(name), None)

    def launch(self, loop: AbstractEventLoop | None) -> None:
        """The outcome arrives in `started`, so that the caller's wait can be interrupted."""
        if not self._config["enabled"]:
            self.native.begin_start()
            self.is_launched = True
            self._deliver()
            return self.started.reach()
        self._pollable = _platform.pollable(self.native)
        self._loop = loop
        try:
            self.native.begin_start()
            self.is_launched = True
            _exit.sessions.add(self)
            with writing_to(None):
                self._courier.start()
                self._turns.begin()
        except SynapsysError:
            raise
        except RuntimeError as error:
            self._failure = SynapsysStartupError(f"{PREFIX}cannot start a thread: {error}")
            self._call_off()
            # An interrupted `Thread.start` can trip over its own lock.
            if isinstance(error.__context__, KeyboardInterrupt):
                raise error.__context__ from None
        except BaseException:  # From a signal's handler, at any step.
            self._call_off()
            raise

    def settle(self) -> None:
        """Waits until this session's threads have done the work that a start gives them."""
        deadline = time.monotonic() + _SETTLING_SECONDS
        while not self.is_closing and time.monotonic() < deadline:
            is_quiet = self._is_quiet()
            time.sleep(0.01)  # Also takes a thread that is about to wait the rest of the way.
            if is_quiet and self._is_quiet():
                return

    def _is_quiet(self) -> bool:
        """Looks in the order that work flows, so that none slips past."""
        import json

        # The default folder is opened, with messages, between the start and the heartbeat's turn.
        if json.loads(self.native.status())["lastTurnAgeMs"] is None:
            return False
        if _platform.is_raised(self._pollable) or not self._is_waiting:
            return False
        return not self._has_messages.is_set() and not self._is_delivering

    def _call_off(self) -> None:
        self.close(0)
        if self._turns.call_off():
            self._finish()

    def close(self, budget: float | None = None) -> None:
        """Begins the shutdown. Its end arrives in `finished`. The first budget counts."""
        budget = self._config["shutdown_timeout"] if budget is None else budget
        if not self.is_closing:
            self._deadline = time.monotonic() + budget + _LOG_GRACE_SECONDS
            self.is_closing = True
        # Each time, since a signal may have cut the first call short.
        self.native.begin_shutdown(round(budget * 1000))
        if not self._config["enabled"]:
            self.finished.reach()

    def wait_until_finished(self) -> None:
        self.finished.wait()

    def would_wait_for_itself(self) -> bool:
        mine = current_run.get()
        # `valuerefs` takes a snapshot, so another thread may add a run meanwhile.
        runs = (reference() for reference in self._runs.valuerefs())
        is_in_a_run = any(run is not None and run.native is mine for run in runs)
        return is_in_a_run or threading.current_thread() is self._courier

    def _serve(self) -> None:
        """One thread's turn."""
        run = None
        try:
            run = self._serve_until_a_run_is_ours()
        finally:
            if run is None:
                self._finish()
        if run is not None:
            self._turns.pass_on()
            run.execute_here()

    def _serve_until_a_run_is_ours(self) -> Run | None:
        """Returns `None` at the end of the session."""
        if self._wait is None:
            self._while_serving.enter_context(_exit.order.in_place())
            if self._config["capture_console"]:
                self._while_serving.enter_context(console.in_place())
            self._wait = self._while_serving.enter_context(_platform.waiting_for(self._pollable))
        while (event := self.native.next_event()) is None or event.kind != _native.EVENT_FINISHED:
            if event is None:
                if self._processes and not self.is_closing:
                    self._turns.find_successor()
                self._is_waiting = True
                self._wait()
                self._is_waiting = False
            elif event.kind != _native.EVENT_START:
                self._handle(event)
            elif (run := self._take_start(event.text)) is not None:
                return run
        return None

    def _take_start(self, name: bytes) -> Run | None:
        """Returns the run if the calling thread must execute it."""
        if (native := self.native.reserve(name)) is None:
            return None
        if (process := self._processes.get(name)) is None:
            return None  # It has just been removed, which also withdrew the reserved start.
        self._runs[name] = run = Run(process, native, self._loop, self.native.log)
        process.last_run_ended = run.ended
        return run if run.launch(needs_thread=not self._turns.has_successor()) else None

    def _handle(self, event: _native.Event) -> None:
        if event.kind == _native.EVENT_STOP:
            if (run := self._runs.get(event.text)) is not None:
                run.stop()
        elif event.kind == _native.EVENT_BEGIN:
            if (run := self._runs.get(event.text)) is not None:
                run.may_begin.set()
        elif event.kind == _native.EVENT_MESSAGES:
            self._has_messages.set()
        elif event.kind == _native.EVENT_STARTED and event.level == _native.OK:
            self.started.reach()
        elif event.kind == _native.EVENT_STARTED:
            self._failure = _native.error_for(event.level, event.text)
            self.close(0)

    def _finish(self) -> None:
        self._turns.end()
        self._while_serving.close()
        self._is_over = True
        self._has_messages.set()
        if self._courier.is_alive():
            self._courier.join(max(0, self._deadline - time.monotonic()))
        _exit.sessions.discard(self)
        self.finished.reach()
        if not self.started.is_reached:
            self.started.reach(self._failure or SynapsysStartupError(f"{PREFIX}it was stopped"))

    def _keep_delivering(self) -> None:
        is_last_round = False
        while not is_last_round:
            self._has_messages.wait()
            time.sleep(_JOBS_HEAD_START_SECONDS)
            self._is_delivering = True
            self._has_messages.clear()
            is_last_round = self._is_over
            self._deliver()
            self._is_delivering = False

    def _deliver(self) -> None:
        while message := self.native.next_message():
            with contextlib.suppress(Exception):  # A broken logger must not lose later messages.
                getattr(self._logger, _LOG_METHODS[message.level])(message.text.decode())
