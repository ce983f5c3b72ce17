"""A Synapsys worker client: lets Core's operators start and stop this program's functions.

Begin with `Synapsys`. `libsynapsys.testing` runs a job with no Core.

**Output.** What a job and its hooks write to `sys.stdout`, `sys.stderr` or their `buffer` is copied
to the run, as the job wrote it. If the stream leads into `logging`, as Celery's does, a printed
line counts as that record. Core gets a log record once, as an error from `ERROR` up, and no filter
or formatter is called more often than without a worker. What it gets depends on your handlers:

- They write the whole message to the console, as Python does for a warning when there are none:
  `LEVEL name: message`.
- One writes it there masked, shortened or in a format of its own making: that handler's text.
- They drop it, or write it only to files, sockets or another process: nothing.
- A `RunLogHandler` accepts it: that handler's text.

The handlers of a `QueueListener` in the same process count, and the end of a run waits up to 1 s
for them. A record that is written later, or that a `MemoryHandler` still holds, is not sent.

**What is wrapped while a worker runs.** For output, unless `capture_console` is False: the two
streams, and four methods of `logging`. For the order of things at exit: `threading`'s exit and
`Thread.start`. And `logging.Handler.handleError`, so that a message of the worker's prints no
error when a test runner has closed the handler's stream.

**Moving from basamento-synapsys 0.2.0.** Every public name of that package is here. The manual's
page on Python lists the changes in behaviour that need care. These are the others:

- The messages are worded differently.
- Beats are native, need no GIL, share one connection, and go on during `stop()`.
- A beat carries up to 768 KiB of output, not 100 lines.
- A second `stop()` waits too.
- A process can be registered after `start`.
- A generator as a job is an error, and `sys.exit(0)` in a job leaves it `idle`, not `failed`.
- `config` has `core_url` normalised, and the added settings.
"""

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
