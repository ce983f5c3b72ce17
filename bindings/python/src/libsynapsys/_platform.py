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

    @contextlib.contextmanager
    def waiting_for_events(worker: NativeWorker) -> Iterator[Callable[[], object]]:
        handle = worker.event_handle()
        yield lambda: _winapi.WaitForSingleObject(handle, _winapi.INFINITE)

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

    @contextlib.contextmanager
    def waiting_for_events(worker: NativeWorker) -> Iterator[Callable[[], object]]:
        import selectors

        # Under gevent and its kin, this waits without holding up the other greenlets.
        with getattr(selectors, "PollSelector", selectors.DefaultSelector)() as selector:
            selector.register(worker.event_fd(), selectors.EVENT_READ)
            yield selector.select

    def open_output(run: NativeRun, stream: int) -> int:
        return run.open_output(stream)

    def pack(descriptor: int) -> Any:
        """For a child of `multiprocessing`."""
        from multiprocessing.reduction import DupFd

        return DupFd(descriptor)

    def unpack(packed: Any) -> int:
        return int(packed.detach())
