"""One execution of a process: its thread, its hooks, and how it ended."""

from __future__ import annotations

import contextlib
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from . import _capture, _exit
from ._context import current_run, writing_to
from ._errors import StopRequested
from ._native import LOG_ERROR, LOG_WARNING, STDERR, NativeRun, StopReason, encode
from ._process import Hook, Process
from ._stop_signal import StopSignal, request, was_seen

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from typing_extensions import TypeGuard

    from ._tasks import Family

# A session that has finished hands out no more events, so a run that waits also asks by itself.
_ASK_AGAIN_SECONDS = 1


class _StopHook:
    def __init__(self) -> None:
        # The stop has come, or the body has ended without one.
        self.is_decided = threading.Event()
        self.ended: Future[None] = Future()


class Run:
    def __init__(
        self,
        process: Process,
        native: NativeRun,
        loop: AbstractEventLoop | None,
        log: Callable[[int, str], None],
    ) -> None:
        self.native = native
        self.ended: Future[None] = Future()
        self.may_begin = threading.Event()
        self.error: BaseException | None = None
        self._process, self._loop, self._log = process, loop, log
        self._signal = StopSignal(process.name, native.id or None)
        self._lock = threading.Lock()
        self._family: Family | None = None
        self._was_stopped = self._body_has_ended = self._body_was_told = False
        self._hook = None if process.on_stop is None else _StopHook()

    def launch(self, needs_thread: bool = True) -> bool:
        """Returns whether the caller must now call `execute_here`."""
        try:
            if (hook := self._hook) is not None:
                # Started now, because Python may refuse new threads at exit, when it is needed.
                self._spawn(lambda: self._run_hook(hook))
            if needs_thread:
                self._spawn(self._run_body)
        except RuntimeError as error:
            self.native.report(f"cannot start a thread for it: {error}")
            self._end_body()
            self.ended.set_result(None)
            return False
        return not needs_thread

    def execute_here(self) -> None:
        """The calling thread is the run's from now on."""
        self._adopt(threading.current_thread())
        self._in_this_run(self._run_body)

    def _spawn(self, work: Callable[[], None]) -> None:
        self._adopt(thread := threading.Thread(target=self._in_this_run, args=[work], daemon=True))
        thread.start()

    def _adopt(self, thread: threading.Thread) -> None:
        thread.name = f"synapsys-{self._process.name}"
        _exit.job_threads.add(thread)

    def _in_this_run(self, work: Callable[[], None]) -> None:
        current_run.set(self.native)
        work()

    def stop(self, reason: StopReason | None = None) -> None:
        """Passes on the library's stop, with the library's reason unless one is given."""
        with self._lock:
            if self._body_has_ended or not self.native.begin_stop_hook():
                return
            self._was_stopped = True
            request(self._signal, reason or self.native.stop_reason())
            if self._hook is None:
                self.native.end_stop_hook()
            else:
                self._hook.is_decided.set()
            if self._family is not None:
                self._family.cancel_from_any_thread()

    def _end_body(self) -> Future[None] | None:
        """Returns the end of the stop hook, if it was called."""
        with self._lock:
            if not self._body_has_ended:
                # Fixed now, since what `after_stop` or a helper learns later cut nothing short.
                self._body_was_told = self._was_stopped and (
                    self._hook is not None
                    or was_seen(self._signal)
                    or (self._family is not None and self._family.was_body_cancelled)
                )
            self._body_has_ended = True
        if self._hook is None:
            return None
        self._hook.is_decided.set()
        return self._hook.ended if self._was_stopped else None

    def _run_body(self) -> None:
        error = None
        if self.native.confirm():
            self._wait_to_begin()
            error = self._call_body()
        if (hook := self._end_body()) is not None:
            hook.result()
        if self._was_stopped:
            self._call_hook("after_stop", self._process.after_stop)
        _capture.finish_lines(self.native)
        has_given_up = error is not None and not isinstance(error, SystemExit)
        self.native.set_stop_seen(self._body_was_told or has_given_up)
        self.error = error = None if error is None or self._is_clean(error) else error
        whole, summary = self._describe(error) if error is not None else ("", None)
        self.native.report(summary)
        self.ended.set_result(None)
        # Last, since stderr may be blocked.
        _print(whole)

    def _wait_to_begin(self) -> None:
        """Not in native code, where under gevent it would hold up every other greenlet."""
        while self.native.must_wait_to_begin():
            self.may_begin.wait(_ASK_AGAIN_SECONDS)
            self.may_begin.clear()

    def _call_body(self) -> BaseException | None:
        process = self._process
        try:
            result = process.body(self._signal) if process.takes_signal else process.body()
            if _is_awaitable(result):
                from . import _tasks

                return _tasks.run_on(self._loop, self._supervise(result))
        except BaseException as raised:
            return raised
        return None

    async def _supervise(self, body: Awaitable[object]) -> BaseException | None:
        from ._tasks import Family

        def warn(task: str) -> None:
            self._log(
                LOG_WARNING,
                f"the end of a run of process {self._process.name!r} cancelled the task {task}; "
                "if it must live on, create it within outside_run(), or pass own_tasks=False",
            )

        with self._lock:
            self._family = Family(self._process.own_tasks, warn)
            if self._was_stopped:
                self._family.cancel_from_any_thread()
        return await self._family.run(body, self._end_body)

    def _run_hook(self, hook: _StopHook) -> None:
        hook.is_decided.wait()
        if self._was_stopped:
            try:
                self._call_hook("on_stop", self._process.on_stop)
            finally:
                self.native.end_stop_hook()
                hook.ended.set_result(None)

    def _call_hook(self, name: str, hook: Hook | None) -> None:
        try:
            if hook is not None and _is_awaitable(result := hook()):
                from . import _tasks

                family = self._family
                loop = family.loop if family and not family.has_ended else self._loop
                if (raised := _tasks.run_on(loop, _tasks.outcome_of(result))) is not None:
                    raise raised
        except BaseException as error:
            summary = self._describe(error)[1]
            self.native.write(STDERR, encode(f"{summary}\n"))
            self._log(LOG_ERROR, f"{name} of process {self._process.name!r} raised {summary}")

    def _is_clean(self, error: BaseException) -> bool:
        if isinstance(error, SystemExit):
            return error.code in (0, None)
        if sys.version_info >= (3, 11) and isinstance(error, BaseExceptionGroup):  # noqa: F821
            return all(map(self._is_clean, error.exceptions))
        asyncio = sys.modules.get("asyncio")
        cancellations = (StopRequested, asyncio.CancelledError) if asyncio else StopRequested
        return self._signal.requested and isinstance(error, cancellations)

    def _describe(self, error: BaseException) -> tuple[str, str]:
        """Returns the traceback and its last lines. The run gets the rest."""
        try:
            whole = "".join(traceback.format_exception(type(error), error, error.__traceback__))
            summary = "".join(traceback.format_exception_only(type(error), error))
        except Exception:
            whole = summary = f"{type(error).__name__}\n"
        self.native.write(STDERR, encode(whole.removesuffix(summary)))
        return whole, summary.rstrip()


def _is_awaitable(result: object) -> TypeGuard[Awaitable[object]]:
    if result is None:
        return False
    import inspect  # Slow to import.

    return inspect.isawaitable(result)


def _print(text: str) -> None:
    if text and not _capture.Tee.are_jobs_muted:
        with writing_to(None), contextlib.suppress(AttributeError, OSError, ValueError):
            sys.stderr.write(text)
