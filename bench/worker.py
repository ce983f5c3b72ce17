"""The part of a probe (see tools/probes) that the benchmarks use. usage: worker.py PACKAGE"""

import importlib
import os
import signal
import sys
import time
from typing import Any

EVENTS = os.open(os.environ["PROBE_EVENTS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def note(kind: str, name: str) -> None:
    os.write(EVENTS, b"%s %s %.9f\n" % (kind.encode(), name.encode(), time.monotonic()))


def loop(stop: Any) -> None:
    note("start", "loop")
    stop.wait()
    note("end", "loop")


def chatty() -> None:
    lines, filler = int(os.getenv("PROBE_LINES", "0")), "x" * 90
    note("start", "chatty")
    for line in range(lines):
        print(f"{line:09} {filler}")
    note("end", "chatty")


worker = importlib.import_module(sys.argv[1]).Synapsys()
worker.register_endless(loop)
worker.register_progressive(chatty)
for number in range(5 + int(os.getenv("PROBE_IDLE", "0"))):
    worker.register_endless(loop, name=f"idle-{number}")
worker.start()
signal.pause()
