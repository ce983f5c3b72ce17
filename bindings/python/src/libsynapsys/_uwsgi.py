"""uWSGI forks without Python's hooks, unless it is told to run them.

A child that it forks while another thread has the GIL, or is asking for it, hangs for ever.
"""

from __future__ import annotations

import os
import sys

_SAFE_FORKS = "py-call-uwsgi-fork-hooks"
WARNING = (
    "started before uWSGI has forked: a child that is forked while a job runs can hang; "
    f"give uWSGI --{_SAFE_FORKS}, or --lazy-apps"
)


def will_fork_unsafely() -> bool:
    uwsgi = sys.modules.get("uwsgi")
    if uwsgi is None or not hasattr(uwsgi, "masterpid"):
        return False
    flag = uwsgi.opt.get(_SAFE_FORKS, b"no")
    if not isinstance(flag, bytes) or flag.lower() not in (b"no", b"false", b"off", b"0"):
        return False
    if master := uwsgi.masterpid():
        return bool(master == os.getpid())
    return bool(uwsgi.numproc > 1 and uwsgi.worker_id() == 0)
