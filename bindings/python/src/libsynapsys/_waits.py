"""Waits that a signal can always interrupt.

Python runs a signal's handler on the main thread, but does not wake that thread if another took
the signal. So these sleep and look again. They also hold no lock that the handler's exception
could leave held.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

_PAUSE_SECONDS = 0.005


def wait_until(condition: Callable[[], bool], pause: float = _PAUSE_SECONDS) -> None:
    while not condition():
        time.sleep(pause)


async def wait_until_async(condition: Callable[[], bool]) -> None:
    import asyncio  # Slow to import, and most workers never need it.

    while not condition():
        await asyncio.sleep(_PAUSE_SECONDS)


async def wait_despite_cancellation(condition: Callable[[], bool]) -> None:
    import asyncio

    while not condition():
        with contextlib.suppress(asyncio.CancelledError):
            await wait_until_async(condition)
