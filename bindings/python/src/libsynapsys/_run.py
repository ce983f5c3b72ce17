"""One execution of a process: its thread, its stop hook, and how it ended."""

from __future__ import annotations

import contextlib
import inspect
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from ._capture import current_run, writing_to
from ._errors import StopRequested
from ._native import STDERR, NativeRun, encode
from ._process import Process
from ._stop_signal import StopSignal

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from ._tasks import Family


class Run:
    def __init__(
        self,
        process: Process,
        native: NativeRun,
        loop: AbstractEventLoop | None,
        log_error: Callable[[str], None],
    ) -> None:
        self.native = native
        self.ended: Future[None] = Future()
        self._process, self._loop, self._log_error = process, loop, log_error
        self._signal = StopSignal(process.name, native.id or None)
        self._lock = threading.Lock()
        self._family: Family | None = None
        self._was_stopped = self._body_has_ended = False
        self._hook_is_due: Future[bool] = Future()
        self._hook_ended: Future[None] = Future()

    def launch(self) -> None:
        try:
            if self._process.on_stop is not None:
                # Started now, because Python may refuse new threads at exit, when it is needed.
                self._spawn(self._run_hook)
            self._spawn(self._run_body)
        except RuntimeError as error:
            self._end_body()
            self._end(f"cannot start a thread: {error}")

    def _spawn(self, work: Callable[[], None]) -> None:
        def in_this_run() -> None:
            current_run.set(self.native)
            work()

        name = f"synapsys-{self._process.name}"
        threading.Thread(target=in_this_run, name=name, daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            if self._was_stopped or self._body_has_ended:
                return
            self._was_stopped = True
            self._signal.event.set()
            self._hook_is_due.set_result(True)
            if self._family is not None:
                self._family.cancel_from_any_thread()

    def _end_body(self) -> Future[None] | None:
        """Returns the end of the stop hook, if it was called."""
        with self._lock:
            self._body_has_ended = True
            if not self._hook_is_due.done():
                self._hook_is_due.set_result(False)
        return self._hook_ended if self._was_stopped and self._process.on_stop is not None else None

    def _run_body(self) -> None:
        process, error = self._process, None
        try:
            result = process.body(self._signal) if process.takes_signal else process.body()
            if inspect.isawaitable(result):
                from . import _tasks

                error = _tasks.run_on(self._loop, self._supervise(result))
        except BaseException as raised:
            error = raised
        if (hook := self._end_body()) is not None:
            hook.result()
        failure = None
        try:
            if error is not None and not self._is_clean(error):
                failure = type(error).__name__
                failure = self._show(error)
        finally:
            self._end(failure)

    async def _supervise(self, body: Awaitable[object]) -> BaseException | None:
        from ._tasks import Family

        with self._lock:
            self._family = Family()
            if self._was_stopped:
                self._family.cancel_from_any_thread()
        return await self._family.run(body, self._end_body)

    def _run_hook(self) -> None:
        if not self._hook_is_due.result() or self._process.on_stop is None:
            return
        try:
            result = self._process.on_stop()
            if inspect.isawaitable(result):
                from . import _tasks

                loop = self._family.loop if self._family else self._loop
                if (raised := _tasks.run_on(loop, _tasks.outcome_of(result))) is not None:
                    raise raised
        except BaseException as error:
            summary = self._show(error)
            self.native.write(STDERR, encode(f"{summary}\n"))
            self._log_error(f"on_stop of process {self._process.name!r} raised {summary}")
        finally:
            self._hook_ended.set_result(None)

    def _is_clean(self, error: BaseException) -> bool:
        if isinstance(error, SystemExit):
            return error.code in (0, None)
        if sys.version_info >= (3, 11) and isinstance(error, BaseExceptionGroup):  # noqa: F821
            return all(map(self._is_clean, error.exceptions))
        asyncio = sys.modules.get("asyncio")
        cancellations = (StopRequested, asyncio.CancelledError) if asyncio else StopRequested
        return self._signal.requested and isinstance(error, cancellations)

    def _show(self, error: BaseException) -> str:
        """Prints the traceback. The run gets all but its last lines, which are returned."""
        whole = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        summary = "".join(traceback.format_exception_only(type(error), error))
        self.native.write(STDERR, encode(whole.removesuffix(summary)))
        with writing_to(None), contextlib.suppress(AttributeError, OSError, ValueError):
            sys.stderr.write(whole)
        return summary.rstrip()

    def _end(self, failure: str | None) -> None:
        self.native.report(failure)
        self.ended.set_result(None)
