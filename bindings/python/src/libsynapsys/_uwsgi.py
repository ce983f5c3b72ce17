"""Puts a start off until uWSGI has forked.

Unless told otherwise, uWSGI loads the application and then forks without Python's hooks. A child
that it forks while another thread has the GIL, or is asking for it, hangs for ever.
"""

from __future__ import annotations

import os
import sys
import types
from collections.abc import Callable

# Each is called with the child's worker id, which is 0 in a mule or a spooler.
after_fork: set[Callable[[int], None]] = set()


def will_fork_unsafely() -> bool:
    uwsgi = sys.modules.get("uwsgi")
    if uwsgi is None or not hasattr(uwsgi, "masterpid"):
        return False
    flag = uwsgi.opt.get("py-call-uwsgi-fork-hooks", b"no")
    if not isinstance(flag, bytes) or flag.lower() not in (b"no", b"false", b"off", b"0"):
        return False
    if master := uwsgi.masterpid():
        return bool(master == os.getpid())
    return bool(uwsgi.numproc > 1 and uwsgi.worker_id() == 0)


class _HookedModule(types.ModuleType):
    """uWSGI takes its one hook from the module's dictionary, where ours stays.

    The application and `uwsgidecorators` use the attribute, and so get and set a hook of their own.
    """

    _applications_hook: Callable[[], object]

    @property
    def post_fork_hook(self) -> Callable[[], object]:
        return self._applications_hook

    @post_fork_hook.setter
    def post_fork_hook(self, hook: Callable[[], object]) -> None:
        self._applications_hook = hook


def install_hook() -> None:
    uwsgi = sys.modules["uwsgi"]
    if not isinstance(uwsgi, _HookedModule):
        if hasattr(uwsgi, "post_fork_hook"):
            vars(uwsgi)["_applications_hook"] = uwsgi.post_fork_hook
        vars(uwsgi)["post_fork_hook"] = _post_fork_hook
        uwsgi.__class__ = _HookedModule


def _post_fork_hook() -> None:
    uwsgi = sys.modules["uwsgi"]
    try:
        # The application's goes first, since it may open connections that a job needs.
        if hook := getattr(uwsgi, "post_fork_hook", None):
            hook()
    finally:
        while after_fork:
            after_fork.pop()(uwsgi.worker_id())
