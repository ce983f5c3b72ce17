"""One execution of a process: its thread, its hooks, and how it ended."""

from __future__ import annotations

import contextlib
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import TYPE_CHECKING

from . import _capture, _exit
from ._context import current_run, enclosing_run, writing_to
from ._errors import StopRequested
from ._native import LOG_ERROR, LOG_WARNING, NativeRun
from ._process import Hook, Process
from ._stop_signal import StopSignal

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from ._tasks import JobTasks

# A session that has finished hands out no more events, so a run that waits also asks by itself.
_ASK_AGAIN_SECONDS = 1


class Run:
    """Calls a job and its hooks on threads of their own, and reports the end to the library."""

    def __init__(
        self,
        process: Process,
        native: NativeRun,
        loop: AbstractEventLoop | None,
        log: Callable[[int, str], None],
        shutdown_timeout: float = 10,
    ) -> None:
        self.native = native
        # It is done once the run has been reported.
        self.ended: Future[None] = Future()
        self.may_begin = threading.Event()
        self.error: BaseException | None = None
        self._process, self._loop, self._log, self._budget = process, loop, log, shutdown_timeout
        self._signal = StopSignal(process.name, native.id or None)
        self._tasks: JobTasks | None = None
        self._lock = threading.Lock()
        self._body_has_ended = self._body_was_told = False
        # It is set by a stop, or when the body has ended without one.
        self._stopped_or_ended = threading.Event()
        self._stopped: Future[None] = Future()
        self._on_stop_ended: Future[None] = Future()
        self._budget_spent: Future[None] = Future()

    def launch(self) -> None:
        try:
            if self._process.on_stop is not None:
                # Started now, because Python may refuse new threads at exit, when it is needed.
                self._start_thread(self._run_on_stop)
            self._start_thread(self._run_body)
        except RuntimeError as error:
            self.native.report(f"cannot start a thread for it: {error}")
            self._end_body()
            self.ended.set_result(None)

    def stop(self) -> None:
        """Passes on the library's stop, if there is one."""
        with self._lock:
            if self._body_has_ended or not self.native.begin_stop_hook():
                return
            self._signal._event.set(self.native.stop_reason())
            self._stopped.set_result(None)
            self._stopped_or_ended.set()
            if self._process.on_stop is None:
                self._end_on_stop()

    def end_protection(self) -> None:
        """Says, once, that the shutdown is over, so the job's cleanup is no longer protected."""
        self._budget_spent.set_result(None)

    def _start_thread(self, work: Callable[[], None]) -> None:
        def in_this_run() -> None:
            current_run.set(self.native)
            enclosing_run.set(self.native)
            work()

        name = f"synapsys-{self._process.name}"
        thread = threading.Thread(target=in_this_run, name=name, daemon=True)
        _exit.job_threads.add(thread)
        thread.start()

    def _run_body(self) -> None:
        error = self._call_body() if self.native.confirm() else None
        has_lost_a_task = self._loop is not None and isinstance(error, CancelledError)
        if self._was_cancelled() or has_lost_a_task:
            # A program that cancels its tasks is usually about to stop the worker. An end that was
            # reported before that would keep an endless job from resuming.
            self._stopped_or_ended.wait(self._budget)
        self._end_body()
        if self._stopped.done():
            self._on_stop_ended.result()
            self._call_hook("after_stop", self._process.after_stop)
        _capture.finish_lines(self.native)
        has_given_up = error is not None and not isinstance(error, SystemExit)
        self.native.set_stop_seen(self._body_was_told or has_given_up)
        if error is None or self._is_clean(error):
            self.native.report(None)
            return self.ended.set_result(None)
        self.error = error
        whole, summary = _describe(error)
        self.native.write_error(whole.removesuffix(summary))
        self.native.report(summary.rstrip())
        self.ended.set_result(None)
        # Last, since stderr may be blocked.
        if not _capture.Tee.are_jobs_muted:
            with writing_to(None), contextlib.suppress(AttributeError, OSError, ValueError):
                sys.stderr.write(whole)

    def _call_body(self) -> BaseException | None:
        # Not in native code, where under gevent the wait would hold up every other greenlet.
        while self.native.must_wait_to_begin():
            self.may_begin.wait(_ASK_AGAIN_SECONDS)
            self.may_begin.clear()
        process = self._process
        try:
            result = process.body(self._signal) if process.takes_signal else process.body()
            if inspect.isawaitable(result):
                self._tasks = tasks = self._new_tasks(process.own_tasks)
                return tasks.run(self._loop, result, self._stopped, self._after_await, self._warn)
        except BaseException as raised:
            return raised
        return None

    def _new_tasks(self, owns_children: bool) -> JobTasks:
        from ._tasks import JobTasks  # A program without async jobs never imports asyncio.

        return JobTasks(owns_children, self._budget, self._budget_spent)

    def _was_cancelled(self) -> bool:
        """Whether the body was cancelled by a stop, or along with all other tasks."""
        return self._tasks is not None and self._tasks.was_cancelled

    def _after_await(self) -> Future[None] | None:
        """Returns what the job's child tasks must outlive."""
        if not self._was_cancelled():  # Otherwise its stop may be yet to come.
            self._end_body()
        return self._on_stop_ended if self._stopped.done() else None

    def _warn(self, task: str) -> None:
        self._log(
            LOG_WARNING,
            f"the end of a run of process {self._process.name!r} cancelled the task {task}; "
            "if it must live on, create it within outside_run(), or pass own_tasks=False",
        )

    def _end_body(self) -> None:
        with self._lock:
            if not self._body_has_ended:
                # Fixed now, since what `after_stop` or a helper learns later cut nothing short.
                self._body_was_told = self._stopped.done() and (
                    self._process.on_stop is not None
                    or self._signal._event.was_seen
                    or self._was_cancelled()
                )
            self._body_has_ended = True
        self._stopped_or_ended.set()

    def _run_on_stop(self) -> None:
        self._stopped_or_ended.wait()
        if self._stopped.done():
            try:
                self._call_hook("on_stop", self._process.on_stop)
            finally:
                self._end_on_stop()

    def _end_on_stop(self) -> None:
        self.native.end_stop_hook()
        self._on_stop_ended.set_result(None)

    def _call_hook(self, name: str, hook: Hook | None) -> None:
        try:
            if hook is not None and inspect.isawaitable(result := hook()):
                tasks = self._tasks
                loop = tasks.loop if tasks and tasks.loop and not tasks.has_ended else self._loop
                # At exit the application's loop has ended, and the hook gets one of its own.
                loop = loop if loop and loop.is_running() else None
                if (raised := self._new_tasks(owns_children=False).run(loop, result)) is not None:
                    raise raised
        except BaseException as error:
            whole, summary = _describe(error)
            self.native.write_error(whole)
            message = f"{name} of process {self._process.name!r} raised {summary.rstrip()}"
            self._log(LOG_ERROR, message)

    def _is_clean(self, error: BaseException) -> bool:
        if isinstance(error, SystemExit):
            return error.code in (0, None)
        if sys.version_info >= (3, 11) and isinstance(error, BaseExceptionGroup):  # noqa: F821
            return all(map(self._is_clean, error.exceptions))
        of_asyncio = getattr(sys.modules.get("asyncio"), "CancelledError", CancelledError)
        is_cancellation = isinstance(error, (StopRequested, CancelledError, of_asyncio))
        return self._signal.requested and is_cancellation


def _describe(error: BaseException) -> tuple[str, str]:
    """Returns the traceback, and its last lines."""
    try:
        whole = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        return whole, "".join(traceback.format_exception_only(type(error), error))
    except Exception:
        return f"{type(error).__name__}\n", f"{type(error).__name__}\n"
