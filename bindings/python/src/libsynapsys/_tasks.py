"""The asyncio side of a run: its task, and every task that descends from it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Coroutine
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, TypeVar

from ._context import current_run

T = TypeVar("T")

_current_family: ContextVar[Family | None] = ContextVar("libsynapsys_family", default=None)


class _Member(asyncio.Task):  # type: ignore[type-arg]
    family: Family
    is_cleaning_up = False

    def cancel(self, msg: Any = None) -> bool:
        self.is_cleaning_up = self.family.is_ending
        return super().cancel(msg)


class _Factory:
    """Notes the tasks that jobs create, and leaves all others to the loop's own factory."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.previous: Callable[..., Any] | None = loop.get_task_factory()
        self.families = 0

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        context = options.get("context")
        family = _current_family.get() if context is None else context.get(_current_family)
        run = current_run.get() if context is None else context.get(current_run)
        if family is not None and run is not None and not family.has_ended:
            return family.adopt(_Member(coroutine, loop=loop, **options))
        if self.previous is not None:
            return self.previous(loop, coroutine, **options)
        return asyncio.Task(coroutine, loop=loop, **options)


class Family:
    """Lives on one loop. Only `cancel_from_any_thread` may be called from elsewhere."""

    def __init__(self, owns_tasks: bool, on_cancel: Callable[[str], None]) -> None:
        self.loop = asyncio.get_running_loop()
        self._owns_tasks, self._on_cancel = owns_tasks, on_cancel
        self.is_ending = self.has_ended = self.was_body_cancelled = False
        self._members: dict[_Member, None] = {}
        self._head: asyncio.Task[BaseException | None] | None = None

    def adopt(self, task: _Member) -> _Member:
        task.family = self
        self._members[task] = None
        task.add_done_callback(self._members.pop)
        return task

    def cancel_from_any_thread(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self.loop.call_soon_threadsafe(self._cancel_head)

    def _cancel_head(self) -> None:
        self.is_ending = True
        if self._head is not None:
            # Queued behind its first step, so that the body has begun and its `finally` runs.
            self.loop.call_soon(self._cancel_body, self._head)

    def _cancel_body(self, head: asyncio.Task[Any]) -> None:
        self.was_body_cancelled = head.cancel()

    async def run(
        self, body: Awaitable[object], after_body: Callable[[], Future[None] | None]
    ) -> BaseException | None:
        """Returns what the body raised, once it, `after_body` and its child tasks have ended."""
        installed = self.loop.get_task_factory()
        factory = installed if isinstance(installed, _Factory) else _Factory(self.loop)
        factory.families += 1
        self.loop.set_task_factory(factory)
        try:
            _current_family.set(self if self._owns_tasks else None)
            self._head = head = self.loop.create_task(outcome_of(body))
            await _outlast([head])
            self.is_ending = True
            if (hook := after_body()) is not None:
                await _outlast([asyncio.wrap_future(hook)])
            await self._end_children()
            return asyncio.CancelledError() if head.cancelled() else head.result()
        finally:
            self.has_ended = True
            factory.families -= 1
            if not factory.families and self.loop.get_task_factory() is factory:
                self.loop.set_task_factory(factory.previous)

    async def _end_children(self) -> None:
        while living := [task for task in self._members if not task.done()]:
            # A second cancellation would break into a `finally` block, or a task that it awaits.
            if not any(task.is_cleaning_up for task in living):
                for task in living:
                    if not task.is_cleaning_up:
                        coroutine = getattr(task.get_coro(), "__qualname__", "a coroutine")
                        self._on_cancel(f"{task.get_name()} ({coroutine})")
                        task.cancel()
            await _outlast([task for task in living if task.is_cleaning_up])


async def outcome_of(work: Awaitable[object]) -> BaseException | None:
    """A SystemExit that escaped a task would stop the application's loop."""
    try:
        await work
    except BaseException as error:
        return error
    return None


async def _outlast(futures: Collection[asyncio.Future[Any]]) -> None:
    while not all(future.done() for future in futures):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait(futures)


def run_on(loop: asyncio.AbstractEventLoop | None, coroutine: Coroutine[Any, Any, T]) -> T:
    """Blocks this thread while `loop`, or else a new one, runs the coroutine."""
    if loop is None:
        return asyncio.run(coroutine)
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()
