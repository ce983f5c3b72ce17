"""Replacements for what the application owns, in place only while they are needed."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from . import _forks


class Patch:
    """One installation. Once removed it only passes things on, for whoever still holds a part."""

    def __init__(self) -> None:
        self.is_active = True
        self._replaced: list[tuple[object, str, object, object]] = []

    def replace(self, owner: object, name: str, ours: object) -> None:
        self._replaced.append((owner, name, getattr(owner, name), ours))
        setattr(owner, name, ours)

    def wrap(self, owner: object, name: str, wrapper: Callable[..., Any]) -> None:
        """`wrapper` gets the original function, and then its arguments."""
        original = getattr(owner, name)

        def ours(*args: Any, **kwargs: Any) -> Any:
            if self.is_active:
                return wrapper(original, *args, **kwargs)
            return original(*args, **kwargs)

        self.replace(owner, name, ours)

    def remove(self) -> None:
        self.is_active = False
        for owner, name, original, ours in self._replaced:
            if getattr(owner, name) is ours:
                setattr(owner, name, original)


class SharedPatch:
    """Installed for as long as anyone uses it, and never in a forked child."""

    def __init__(self, install: Callable[[Patch], None]) -> None:
        self._install = install
        self._lock, self._users = threading.Lock(), 0
        self._patch = Patch()
        _forks.in_child(self._leave_parent)

    def acquire(self) -> Patch:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._patch = Patch()
                self._install(self._patch)
            return self._patch

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        patch = self.acquire()
        try:
            yield
        finally:
            with self._lock:
                self._users -= patch.is_active
                if not self._users:
                    patch.remove()

    def _leave_parent(self) -> None:
        self._patch.remove()
        self._lock, self._users = threading.Lock(), 0
