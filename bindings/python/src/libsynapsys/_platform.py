"""What differs between Unix and Windows."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._native import NativeRun, NativeWorker

if sys.platform == "win32":
    import _winapi
    import msvcrt

    LIBRARY = "synapsys.dll"
    QUIT = (signal.SIGTERM, signal.SIGINT, signal.SIGBREAK)
    # Ctrl-C does not end a wait for a lock here, so a long wait is a row of short ones.
    LONGEST_WAIT = 0.1

    def pollable(worker: NativeWorker) -> int:
        return worker.event_handle()

    @contextlib.contextmanager
    def waiting_for(pollable: int) -> Iterator[Callable[[], object]]:
        yield lambda: _winapi.WaitForSingleObject(pollable, _winapi.INFINITE)

    def is_raised(pollable: int) -> bool:
        return _winapi.WaitForSingleObject(pollable, 0) == _winapi.WAIT_OBJECT_0

    def open_output(run: NativeRun, stream: int) -> int:
        return msvcrt.open_osfhandle(run.open_output_handle(stream), os.O_NOINHERIT)

    def pack(descriptor: int) -> Any:
        """For a child of `multiprocessing`."""
        from multiprocessing.reduction import DupHandle

        return DupHandle(msvcrt.get_osfhandle(descriptor), _winapi.FILE_GENERIC_WRITE)

    def unpack(packed: Any) -> int:
        return msvcrt.open_osfhandle(packed.detach(), os.O_NOINHERIT)

else:
    LIBRARY = "libsynapsys.dylib" if sys.platform == "darwin" else "libsynapsys.so"
    QUIT = (signal.SIGTERM, signal.SIGINT)
    LONGEST_WAIT = -1

    def pollable(worker: NativeWorker) -> int:
        return worker.event_fd()

    @contextlib.contextmanager
    def waiting_for(pollable: int) -> Iterator[Callable[..., object]]:
        import selectors

        # Under gevent and its kin, this waits without holding up the other greenlets.
        with getattr(selectors, "PollSelector", selectors.DefaultSelector)() as selector:
            selector.register(pollable, selectors.EVENT_READ)
            yield selector.select

    def is_raised(pollable: int) -> bool:
        with waiting_for(pollable) as wait:
            return bool(wait(0))

    def open_output(run: NativeRun, stream: int) -> int:
        return run.open_output(stream)

    def pack(descriptor: int) -> Any:
        """For a child of `multiprocessing`."""
        from multiprocessing.reduction import DupFd

        return DupFd(descriptor)

    def unpack(packed: Any) -> int:
        return int(packed.detach())
