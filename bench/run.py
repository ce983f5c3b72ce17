"""Measures whole workers side by side, and then the C library's own paths.

usage: run.py [TEXT]    runs only the measures whose name contains TEXT
"""

from __future__ import annotations

import ctypes
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from harness import ROOT, until
from harness.command import COMMAND, write_jobs
from harness.programs import Program, Puppet, build
from harness.server import Exchange, Server

SAMPLES = 7

Command = Sequence[object]
Figures = Iterator[tuple[str, float]]
Measure = Callable[[ExitStack, Command], Figures]


class Rig:
    """A worker, and a Core that repeats each process's latest command."""

    def __init__(
        self, stack: ExitStack, command: Command, idle: int = 0, **settings: object
    ) -> None:
        self.server = stack.enter_context(Server())
        self.server.answer = self.answer
        self.commands: dict[str, tuple[str, int]] = {}
        self.replied_at: list[float] = []
        self.churn = self.lines = 0
        self._events = Path(stack.enter_context(tempfile.TemporaryDirectory()), "events")
        settings |= {
            "PROBE_EVENTS": self._events,
            "PROBE_IDLE": idle,
            "PYTHONUNBUFFERED": "",
            **self.server.settings,
        }
        self.launched_at = time.monotonic()
        self.worker = stack.enter_context(Program(command, **settings))
        until(lambda: self.replied_at, "the first beat")

    def answer(self, exchange: Exchange) -> None:
        beat, commands = exchange.beat.body, dict(self.commands)
        for index, entry in enumerate(beat["processes"]):
            # `churn` processes get a new token on every beat, which changes request and reply.
            idle = "idle", entry["ackToken"] + (index < self.churn)
            entry["desiredState"], entry["desiredToken"] = commands.get(entry["name"], idle)
            if entry["name"] in commands:
                entry["runId"] = 1
        reply = json.dumps({"processes": beat["processes"]}, separators=(",", ":")).encode()
        self.lines += len(beat.get("logs", []))
        # One prepared write, so that a worker's latency includes none of this server's.
        response = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(reply), reply)
        self.replied_at.append(time.monotonic())
        exchange.wfile.write(response)

    def command(self, name: str, desired: str) -> None:
        self.commands[name] = desired, self.commands.get(name, ("", 0))[1] + 1

    def events(self, kind: str) -> list[float]:
        rows = map(str.split, self._events.read_text().splitlines())
        return [float(row[2]) for row in rows if row[0] == kind]

    def cpu_us(self) -> float:
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self.worker.process.pid, ctypes.byref(clock))
        return time.clock_gettime(clock.value) * 1e6

    def cpu_us_between_beats(self) -> float:
        self.server.next_beats(1)
        time.sleep(0.6)
        return self.cpu_us()

    def cpu_us_per_beat(self) -> float:
        self.server.next_beats(1)
        readings = [self.cpu_us_between_beats() for _ in range(SAMPLES + 1)]
        return median(after - before for before, after in pairwise(readings))


def repeated(times: int) -> Callable[[Measure], Measure]:
    """Makes each figure of a measure the median of so many fresh runs."""

    def decorate(measure: Measure) -> Measure:
        @functools.wraps(measure)
        def medians(_: ExitStack, command: Command) -> Figures:
            runs: list[dict[str, float]] = []
            while len(runs) < times:
                with ExitStack() as stack:
                    runs.append(dict(measure(stack, command)))
            return ((label, median(run[label] for run in runs)) for label in runs[0])

        return medians

    return decorate


@repeated(2 * SAMPLES + 1)
def launch(stack: ExitStack, command: Command) -> Figures:
    rig = Rig(stack, command)
    yield "launch to first beat, ms", (rig.server.beats[0].at - rig.launched_at) * 1e3


def idle(_: ExitStack, command: Command) -> Figures:
    for size in (7, 1000, 10_000):
        with ExitStack() as inner:
            rig = Rig(inner, command, idle=size - 7)
            yield f"CPU per beat, {size:,} processes, us", rig.cpu_us_per_beat()
            yield f"resident memory, {size:,} processes, KiB", rig.worker.proc_status("VmRSS")


def commands(stack: ExitStack, command: Command, **settings: Any) -> Figures:
    rig = Rig(stack, command, **settings)
    delays: dict[str, list[float]] = {"start": [], "end": []}
    for done in range(SAMPLES):
        for desired, kind in [("running", "start"), ("stopping", "end")]:
            rig.command("loop", desired)
            happened = until(lambda kind=kind, done=done: rig.events(kind)[done:])[0]
            delays[kind].append(happened - max(at for at in rig.replied_at if at < happened))
    yield "reply to body started, us", median(delays["start"]) * 1e6
    yield "reply to body stopped, us", median(delays["end"]) * 1e6


def printing(stack: ExitStack, command: Command) -> Figures:
    costs = []
    for _ in range(SAMPLES):
        stack.close()
        rig = Rig(stack, command, PROBE_LINES=10_000)
        rig.command("chatty", "running")
        took = until(lambda rig=rig: rig.events("end"))[0] - rig.events("start")[0]
        costs.append(took / 10_000)
    rig.server.next_beats(5)
    yield "printing a line, ns", median(costs) * 1e9
    yield "of 10,000 lines, at Core after 5 beats", rig.lines


def changes(_: ExitStack, command: Command) -> Figures:
    for size in (1000, 10_000):
        with ExitStack() as inner:
            rig = Rig(inner, command, idle=size - 7)
            for rig.churn, label in [(1, "one"), (size, "all")]:
                yield f"CPU per beat, {label} of {size:,} changed, us", rig.cpu_us_per_beat()


@repeated(3)
def delivery(_: ExitStack, command: Command) -> Figures:
    for lines in (10_000, 100_000):
        with ExitStack() as inner:
            rig = Rig(inner, command, PROBE_LINES=lines, prompt_reports="on")
            before = rig.cpu_us_between_beats()
            rig.command("chatty", "running")
            last = b'"%09d ' % (lines - 1)
            until(lambda rig=rig, last=last: any(last in b.raw for b in rig.server.beats[-2:]))
            spent = rig.cpu_us_between_beats() - before
            yield f"CPU to print and send {lines:,} lines, us", spent
            yield f"of those {lines:,}, delivered", rig.lines


def record(stack: ExitStack, command: Command) -> Figures:
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / "target"))
    for label, figure in commands(stack, command, state_dir=folder):
        yield f"with state-dir: {label}", figure
    stack.close()
    server = stack.enter_context(Server())
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / "target"))
    host = stack.enter_context(Puppet(flags=(), state_dir=folder, **server.settings))
    host.start(*(f"{'once' if it < 1000 else 'idle'}-{it}" for it in range(10_000)))
    host.do("accept_and_leave", 1000)
    host.more_beats(2)
    syncs, size = host.ask("syncs")[0], sum(it.stat().st_size for it in Path(folder).iterdir())
    yield "syncs for 1,000 starts in one reply", syncs
    host.more_beats(5)
    grown = sum(it.stat().st_size for it in Path(folder).iterdir()) - size
    yield "bytes and syncs in 5 idle beats of 10,000", grown + host.ask("syncs")[0] - syncs


def supervising(stack: ExitStack, _: Command) -> Figures:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    (folder / "lines").write_bytes((b"x" * 99 + b"\n") * 1_000_000)
    timed = "a=$(date +%s%N); {}; echo $(($(date +%s%N) - a)) >>took"
    jobs = {f"idle-{number}": {"command": "true"} for number in range(99)}
    file = write_jobs(folder, jobs | {"flood": {"command": timed.format("cat lines")}})
    rig = Rig(stack, [*COMMAND, "run", file])
    yield "the command, 100 idle jobs: memory, KiB", rig.worker.proc_status("VmRSS")
    before = rig.worker.proc_status("voluntary_ctxt_switches")
    rig.server.next_beats(3)
    yield (
        "  wake-ups of its loop in 3 beats",
        rig.worker.proc_status("voluntary_ctxt_switches") - before,
    )
    for done in range(3):
        subprocess.run(["sh", "-c", timed.format("cat lines | sed 's/^/job /' >copy")], cwd=folder)
        rig.command("flood", "running")
        until(lambda done=done: len((folder / "took").read_text().split()) == 2 * done + 2)
    took = [int(it) / 1e6 for it in (folder / "took").read_text().split()]
    yield "  a job prints 100 MB, ms", median(took[1::2])
    yield "  the same through sed, ms", median(took[::2])
    yield "  peak memory, KiB", rig.worker.proc_status("VmHWM")


def self_measured(stack: ExitStack, source: str, *arguments: str) -> Figures:
    server = stack.enter_context(Server())
    command = [build(source, flags=("-O2",)), *arguments]
    program = stack.enter_context(Program(command, **server.settings))
    program.succeeds()
    for label, figure in (line.split(":") for line in program.stdout.splitlines()):
        yield label, float(figure)


@repeated(SAMPLES)
def calls(stack: ExitStack, _: Command) -> Figures:
    return self_measured(stack, "bench/calls.c")


def hooks(stack: ExitStack, _: Command) -> Figures:
    return self_measured(stack, "tests/c/crowd.c", "every_hook_runs_however_short_the_budget")


def print_table(measures: list[Measure], workers: dict[str, Command], only: str) -> None:
    print(f"\n{'':44}" + "".join(f"{name:>12}" for name in workers))
    for measure in (measure for measure in measures if only in measure.__name__):
        columns = []
        for name, command in workers.items():
            with ExitStack() as stack:
                applies = name != "bare socket" or measure in (launch, idle)
                columns.append(dict(measure(stack, command)) if applies else {})
        for label in columns[0]:
            figures = [column.get(label) for column in columns]
            cells = ["-" if f is None else f"{f:,.{int(f < 100)}f}" for f in figures]
            print(f"{label:44}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


if __name__ == "__main__":
    # The workers' default records must stay out of the home folder, also without make.
    state_home = tempfile.TemporaryDirectory(dir=ROOT / "target")
    os.environ["XDG_STATE_HOME"] = state_home.name
    os.environ.pop("STATE_DIRECTORY", None)
    only = "".join(sys.argv[1:])
    c: dict[str, Command] = {"C": [ROOT / "target/probe-c"]}
    python = [sys.executable, ROOT / "tools/probes/probe.py"]
    workers: dict[str, Command] = {
        "official": [*python, "basamento_synapsys"],
        **c,
        "C++": [ROOT / "target/probe-cpp"],
        "Rust": [ROOT / "target/probe-rust"],
        "Go": [ROOT / "target/probe-go"],
        "Python": [*python, "libsynapsys"],
        "Ruby": [ROOT / "target/probe-ruby"],
        "PHP": [ROOT / "target/probe-php"],
        "bare socket": [build("bench/bare.c", flags=("-O2",), link=())],
    }
    print_table([launch, idle, commands, printing], workers, only)
    print_table([changes, delivery, calls, hooks, record, supervising], c, only)
