"""Makes a worker give up its runs, as when a sibling has replaced its deleted lock."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def lock_replaced(folder: Path) -> Iterator[None]:
    """Holds a new lock in place of the only one under `folder`."""
    import fcntl  # Windows has none.

    (lock,) = folder.rglob("*.lock")
    replacement = lock.with_name("replacement")
    with replacement.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        replacement.replace(lock)
        yield
