"""A registered function, and what can be asked about it."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from enum import Enum

from ._errors import PREFIX, SynapsysConfigError
from ._shapes import shape_of

Hook = Callable[[], object]


class ProcessState(str, Enum):
    IDLE = "idle"
    RUNNING = "running"
    STOPPING = "stopping"
    FAILED = "failed"


class ProcessType(str, Enum):
    ENDLESS = "endless"
    PROGRESSIVE = "progressive"


class Process:
    __slots__ = (
        "after_stop",
        "body",
        "kind",
        "last_run_ended",
        "name",
        "on_stop",
        "own_tasks",
        "takes_signal",
    )

    def __init__(
        self,
        kind: ProcessType,
        body: Callable[..., object],
        name: str | None = None,
        on_stop: Hook | None = None,
        after_stop: Hook | None = None,
        own_tasks: bool = True,
    ) -> None:
        if not callable(body):
            raise SynapsysConfigError(f"{PREFIX}a process must be callable; a name goes in name=")
        if name is None:
            name = getattr(body, "__name__", None)
        if not isinstance(name, str) or name == "<lambda>":
            raise SynapsysConfigError(f"{PREFIX}{body!r} needs a name=, as a string")
        self.kind, self.body, self.name, self.on_stop = kind, body, name.strip(), on_stop
        self.after_stop, self.own_tasks = after_stop, own_tasks
        self.last_run_ended: Future[None] | None = None

        shape = shape_of(body)
        if shape.is_generator:
            raise self._refusal("is a generator, so calling it would do nothing")
        self.takes_signal = shape.takes_one
        if shape.is_variadic or not (shape.takes_one or shape.takes_none):
            raise self._refusal("must take no argument, or one StopSignal")
        for keyword, hook in (("on_stop", on_stop), ("after_stop", after_stop)):
            if hook is not None and not (callable(hook) and shape_of(hook).takes_none):
                raise self._refusal(f"needs an {keyword} that can be called with no argument")

    def _refusal(self, why: str) -> SynapsysConfigError:
        return SynapsysConfigError(f"{PREFIX}process {self.name!r} {why}")
