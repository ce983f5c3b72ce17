"""A Synapsys worker client: lets Core's operators start and stop this program's functions."""

from . import _native
from ._context import bind, open_output, outside_run, print_to
from ._errors import StopRequested, SynapsysConfigError, SynapsysError, SynapsysStartupError
from ._process import ProcessState, ProcessType
from ._records import RunLogHandler
from ._status import RegisteredProcess, RunOutcome
from ._stop_signal import StopSignal
from ._worker import Synapsys

__version__: str = _native.library.synapsys_version().decode()

__all__ = [
    "ProcessState",
    "ProcessType",
    "RegisteredProcess",
    "RunLogHandler",
    "RunOutcome",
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
