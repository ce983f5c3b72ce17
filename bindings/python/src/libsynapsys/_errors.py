"""The package's exceptions."""

from __future__ import annotations

PREFIX = "[Synapsys] "


class SynapsysError(Exception):
    """The base of every error that this package raises."""


class SynapsysConfigError(SynapsysError, ValueError):
    """A setting or a registration is wrong."""


class SynapsysStartupError(SynapsysError):
    """The worker could not start: with `fail_fast`, usually because Core is unreachable."""


class StopRequested(SynapsysError):
    """Raised by `StopSignal.raise_if_requested`. Letting it escape a job is a clean stop."""

    def __init__(self, process_name: str) -> None:
        super().__init__(process_name)
        self.process_name = process_name

    def __str__(self) -> str:
        return f"{PREFIX}process {self.process_name!r} was asked to stop"
