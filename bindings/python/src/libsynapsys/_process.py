"""A registered function, and what can be asked about it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from enum import Enum

from ._errors import PREFIX, SynapsysConfigError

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

        if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
            raise self._refusal("is a generator, so calling it would do nothing")
        signature = _signature(body)
        self.takes_signal = _accepts(signature, "a signal")
        is_variadic = any(it.kind is it.VAR_POSITIONAL for it in signature.parameters.values())
        if is_variadic or not (self.takes_signal or _accepts(signature)):
            raise self._refusal("must take no argument, or one StopSignal")
        for keyword, hook in (("on_stop", on_stop), ("after_stop", after_stop)):
            if hook is not None and not (callable(hook) and _accepts(_signature(hook))):
                raise self._refusal(f"needs an {keyword} that can be called with no argument")

    def _refusal(self, why: str) -> SynapsysConfigError:
        return SynapsysConfigError(f"{PREFIX}process {self.name!r} {why}")


def _signature(function: Callable[..., object]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Some built-ins have none.
        return inspect.Signature()


def _accepts(signature: inspect.Signature, *arguments: object) -> bool:
    try:
        signature.bind(*arguments)
    except TypeError:
        return False
    return True
