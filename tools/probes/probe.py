"""The probe in Python. README.md describes it. usage: probe.py [PACKAGE]

The package is libsynapsys, or the official SDK, basamento_synapsys, to compare the two.
"""

import importlib
import os
import signal
import sys
import time
from typing import Any

EVENTS = os.open(os.getenv("PROBE_EVENTS", os.devnull), os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def note(kind: str, name: str) -> None:
    os.write(EVENTS, b"%s %s %.9f\n" % (kind.encode(), name.encode(), time.monotonic()))


def loop(stop: Any) -> None:
    note("start", "loop")
    stop.wait()
    note("end", "loop")


def slow(stop: Any) -> None:
    note("start", "slow")
    stop.wait()
    time.sleep(3.5)
    note("end", "slow")


def deaf() -> None:
    time.sleep(60)


def job() -> None:
    print("hello from job")
    note("start", "job")


def long(stop: Any) -> None:
    stop.wait(60)


def crash() -> None:
    note("start", "crash")
    raise RuntimeError("boom")


def chatty() -> None:
    lines, filler = int(os.getenv("PROBE_LINES", "0")), "x" * 90
    note("start", "chatty")
    for line in range(lines):
        print(f"{line:09} {filler}")
    note("end", "chatty")


package = importlib.import_module(sys.argv[1] if sys.argv[1:] else "libsynapsys")
# Every thread inherits this, so the signal waits for the main one.
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
try:
    worker = package.Synapsys()
    worker.register_endless(loop)
    worker.register_endless(slow, on_stop=lambda: note("stop", "slow"))
    worker.register_endless(deaf)
    for body in (job, long, crash, chatty):
        worker.register_progressive(body)
    for number in range(int(os.getenv("PROBE_IDLE", "0"))):
        worker.register_endless(loop, name=f"idle-{number}")
    worker.start()
except package.SynapsysError as error:
    print(error, file=sys.stderr)
    sys.exit(2)
note("ready", "worker")
signal.sigwait([signal.SIGTERM])
worker.stop()
