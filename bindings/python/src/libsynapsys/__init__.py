"""A Synapsys worker client: lets Core's operators start and stop this program's functions."""

from typing import TYPE_CHECKING

from . import _native
from ._context import bind, open_output, outside_run, print_to
from ._errors import StopRequested, SynapsysConfigError, SynapsysError, SynapsysStartupError
from ._process import ProcessState, ProcessType
from ._records import RunLogHandler
from ._stop_signal import StopSignal
from ._worker import Synapsys

if TYPE_CHECKING:
    from ._snapshot import RegisteredProcess
else:

    def __getattr__(name: str) -> object:
        if name != "RegisteredProcess":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._snapshot import RegisteredProcess

        return RegisteredProcess


__version__: str = _native.library.synapsys_version().decode()

__all__ = [
    "ProcessState",
    "ProcessType",
    "RegisteredProcess",
    "RunLogHandler",
    "StopRequested",
    "StopSignal",
    "Synapsys",
    "SynapsysConfigError",
    "SynapsysError",
    "SynapsysStartupError",
    "bind",
    "open_output",
    "outside_run",
    "print_to",
]
