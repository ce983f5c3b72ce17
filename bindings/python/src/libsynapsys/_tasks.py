"""Runs an async job or hook on an event loop, with every task that descends from it.

Many programs end by cancelling every task of their loop, as `asyncio.run` does, before or after
they stop the worker. A second cancellation would break into the job's `finally`. So whoever asks
first has the body cancelled, once, and all that comes from outside after that is postponed until
the shutdown budget is spent. What a job cancels itself, as with a timeout, is never held up.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from typing import Any

from ._context import current_run

# A loop tells nobody that it has closed, so a thread that waits for one looks this often.
_CHECK_LOOP_SECONDS = 1

_current_tasks: ContextVar[JobTasks | None] = ContextVar("libsynapsys_tasks", default=None)


class _Task(asyncio.Task):  # type: ignore[type-arg]
    owner: JobTasks
    is_cleaning_up = False

    def cancel(self, msg: Any = None) -> bool:
        if not self.done() and self.owner.intercept_cancel(self, msg):
            return True
        self.is_cleaning_up = self.owner.is_ending
        return super().cancel(msg)


class _TaskFactory:
    """Makes the tasks that jobs create, and leaves all others to the loop's own factory."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.previous: Callable[..., Any] | None = loop.get_task_factory()
        self.users = 0

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        context = copy_context() if options.get("context") is None else options["context"]
        owner = context.get(_current_tasks)
        if owner and owner.owns_children and not owner.has_ended and context.get(current_run):
            return owner.create_child(coroutine, options)
        if self.previous is not None:
            return self.previous(loop, coroutine, **options)
        return asyncio.Task(coroutine, loop=loop, **options)


class JobTasks:
    """The task of a body, its children, and a supervisor that waits for them all."""

    def __init__(self, owns_children: bool, budget: float, budget_spent: Future[None]) -> None:
        self.owns_children, self._budget, self._budget_spent = owns_children, budget, budget_spent
        self.loop: Any = None
        # While the job is ending, cancellations from outside wait, until it is overdue.
        self.is_ending = self._is_overdue = self.has_ended = False
        # A stop has cancelled the body, or the application has cancelled all tasks.
        self.was_cancelled = False
        self._has_begun = self._was_cancelled_in_this_turn = False
        self._supervisor: _Task | None = None
        self._body: _Task | None = None
        self._children: dict[_Task, None] = {}
        self._postponed: set[_Task] = set()
        self._run = current_run.get()
        # Whatever is called in this context counts as the job's own doing.
        self._context = copy_context()
        self._context.run(_current_tasks.set, self)

    def run(
        self,
        loop: asyncio.AbstractEventLoop | None,
        body: Awaitable[object],
        stopped: Future[None] | None = None,
        after_body: Callable[[], Future[None] | None] = lambda: None,
        warn: Callable[[str], None] = lambda _: None,
    ) -> BaseException | None:
        """Blocks while `loop`, or else a new one, runs the body. Returns what that raised.

        `stopped` cancels the body. A hook has none, and is protected as a job that cleans up is.
        Children are cancelled, each with a call of `warn`, once the result of `after_body` is done.
        """
        self.is_ending = stopped is None
        supervising = self._supervise(body, stopped, after_body, warn)
        if loop is None:
            return self._context.copy().run(asyncio.run, supervising)
        ended: Future[asyncio.Task[BaseException | None]] = Future()

        def begin() -> None:
            self._supervisor = self._create_task(supervising)
            self._supervisor.add_done_callback(ended.set_result)

        self.loop = loop
        loop.call_soon_threadsafe(begin, context=self._context.copy())
        while not concurrent.futures.wait([ended], _CHECK_LOOP_SECONDS).done:
            if loop.is_closed() and not ended.done():
                self.was_cancelled = self.has_ended = True
                return RuntimeError("the event loop was closed while this was running on it")
        return ended.result().result()

    async def _supervise(
        self,
        body: Awaitable[object],
        stopped: Future[None] | None,
        after_body: Callable[[], Future[None] | None],
        warn: Callable[[str], None],
    ) -> BaseException | None:
        self.loop = loop = asyncio.get_running_loop()
        installed = loop.get_task_factory()
        factory = installed if isinstance(installed, _TaskFactory) else _TaskFactory(loop)
        factory.users += 1
        loop.set_task_factory(factory)
        try:
            self._body = task = self._create_task(self._await_body(body))
            if stopped is not None:
                stopped.add_done_callback(lambda _: self._call_soon(self._end_body))
            self._budget_spent.add_done_callback(lambda _: self._call_soon(self._stop_postponing))
            await _wait_for_all([task])
            self.is_ending = True
            if (hook := after_body()) is not None:
                await _wait_for_all([asyncio.wrap_future(hook)])
            await self._end_children(warn)
            return asyncio.CancelledError() if task.cancelled() else task.result()
        finally:
            self.has_ended = True
            factory.users -= 1
            if not factory.users and loop.get_task_factory() is factory:
                loop.set_task_factory(factory.previous)

    async def _await_body(self, body: Awaitable[object]) -> BaseException | None:
        """Returns the error, since a SystemExit that escaped a task would stop the loop."""
        self._has_begun = True
        try:
            await body
        except BaseException as error:
            return error
        return None

    async def _end_children(self, warn: Callable[[str], None]) -> None:
        while living := [task for task in self._children if not task.done()]:
            # A task that cleans up may be waiting for one of the others.
            if not any(task.is_cleaning_up for task in living):
                for task in living:
                    if not task.is_cleaning_up:
                        coroutine = getattr(task.get_coro(), "__qualname__", "a coroutine")
                        warn(f"{task.get_name()} ({coroutine})")
                        task.cancel()
            await _wait_for_all([task for task in living if task.is_cleaning_up])

    def _create_task(self, coroutine: Any, **options: Any) -> _Task:
        task = _Task(coroutine, loop=self.loop, **options)
        task.owner = self
        return task

    def create_child(self, coroutine: Any, options: dict[str, Any]) -> _Task:
        task = self._create_task(coroutine, **options)
        self._children[task] = None
        task.add_done_callback(self._children.pop)
        return task

    def intercept_cancel(self, task: _Task, message: object) -> bool:
        """Takes over a cancellation that is not the job's own, and returns whether it did."""
        if self._supervisor is None:  # The loop is the job's own.
            return False
        if task is self._supervisor:
            # The application knows nothing of this task, so it is cancelling them all.
            self.loop.call_later(self._budget, self._stop_postponing, context=self._context.copy())
            if not self.is_ending:
                self._context.copy().run(self._end_body)
        elif _current_tasks.get() is self or current_run.get() is self._run:
            return False
        elif task is self._body and self._has_begun and not self.is_ending:
            self._context.copy().run(self._cancel_body, message)
        elif not (task is self._body and self._was_cancelled_in_this_turn):
            # By the loop's next turn it is known whether all tasks were cancelled along with it.
            self._call_soon(self._cancel_or_postpone, task, message)
        return True

    def _end_body(self) -> None:
        """A stop has come, or all tasks are being cancelled. The cleanup is protected from now."""
        if not self._has_begun:  # Cancelled now, it would never reach its `finally`.
            self._call_soon(self._end_body)
        elif self._body is None or self._body.done():
            return
        elif self.is_ending:
            self._cancel_or_postpone(self._body)
        else:
            self.is_ending = self.was_cancelled = True
            self._cancel_body()

    def _cancel_body(self, message: object = None) -> None:
        """A loop over all tasks asks for this twice: of the body, and of the supervisor."""
        if self._body is not None and not self._was_cancelled_in_this_turn:
            self._was_cancelled_in_this_turn = True
            self._call_soon(setattr, self, "_was_cancelled_in_this_turn", False)
            self._body.cancel(message)

    def _cancel_or_postpone(self, task: _Task, message: object = None) -> None:
        if self._is_overdue or self.has_ended or not self.is_ending:
            task.cancel(message)
        elif not task.done():
            if not self._postponed:
                self.loop.call_later(self._budget, self._stop_postponing)
            self._postponed.add(task)

    def _stop_postponing(self) -> None:
        """A job that never finishes its cleanup must not keep the program from ending."""
        self._is_overdue = True
        while self._postponed:
            self._postponed.pop().cancel()

    def _call_soon(self, function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self.loop.call_soon_threadsafe(function, *arguments, context=self._context.copy())


async def _wait_for_all(futures: Collection[asyncio.Future[Any]]) -> None:
    """Goes on if it is cancelled. It does not poll, since it lasts as long as a job does."""
    while not all(future.done() for future in futures):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait(futures)
