"""Random commands to 100 processes, while devcore is killed at random. usage: soak.py SECONDS

A command is superseded if the next one for its process is issued before Core has heard it
acknowledged. Any other is lost unless it is acknowledged and has had its effect.
"""

import contextlib
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import until
from harness.devcore import Devcore
from harness.programs import Program, build


def is_acknowledged(process):
    return process["ackToken"] == process["desiredToken"]


def had_its_effect(command, began):
    desired, run_id, process = command
    if desired == "stopping":
        return process["currentState"] != "running"
    if process["type"] == "progressive":
        return run_id in began
    return process["currentState"] == "running"


def issue_commands(devcore, seconds, chance):
    """Returns each command with what Core knew just before the next, and the number of kills."""
    history, latest, kills = [], {}, 0
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        if chance.random() < 0.004:
            devcore.kill()
            time.sleep(chance.uniform(0, 3))
            devcore.up()
            kills += 1
        process, desired = (
            chance.choice(devcore.processes()),
            chance.choice(["running", "stopping"]),
        )
        if process["id"] in latest:
            history.append((*latest[process["id"]], process))
        devcore.command_id(process["id"], desired)
        latest[process["id"]] = desired, devcore.process(process["name"])["runId"]
        time.sleep(0.03)
    with contextlib.suppress(AssertionError):  # What does not settle is counted as lost.
        until(lambda: all(map(is_acknowledged, devcore.processes())))
    last = [(*latest[p["id"]], p) for p in devcore.processes() if p["id"] in latest]
    return history, last, kills


def count_overlaps(events):
    live, overlaps = Counter(), 0
    for what, name, _ in events:
        live[name] += {"began": 1, "ended": -1}.get(what, 0)
        overlaps += what == "began" and live[name] > 1
    return overlaps


def soak(seconds):
    program = build("tests/c/soak.c", flags=("-O2",))
    with (
        tempfile.TemporaryDirectory() as folder,
        Devcore(Path(folder, "state.json")) as devcore,
        Program([program], log_level="silent", **devcore.settings) as worker,
    ):
        # Every process runs once first, so that the first figure includes the threads' stacks.
        devcore.process("p0")
        for process in devcore.processes():
            devcore.command_id(process["id"], "running")
        until(lambda: all(map(is_acknowledged, devcore.processes())))
        memory = [worker.proc_status("VmRSS")]
        history, last, kills = issue_commands(devcore, seconds, random.Random(1))
        memory.append(worker.proc_status("VmRSS"))
        events = [tuple(line.split()) for line in worker.stdout.splitlines()]

    began = {int(run_id) for what, _, run_id in events if what == "began"}
    standing = [command for command in history if is_acknowledged(command[2])] + last
    lost = sum(not (is_acknowledged(c[2]) and had_its_effect(c, began)) for c in standing)
    twice, overlaps = len(events) - len(set(events)), count_overlaps(events)
    issued = len(history) + len(last)
    print(f"{seconds} s, 100 processes, devcore killed {kills} times, {len(began)} runs")
    print(f"commands issued {issued}, superseded {issued - len(standing)}")
    print(f"applied twice {twice}, lost {lost}, overlapping runs {overlaps}")
    print(f"resident memory {memory[0]} KiB at the start, {memory[1]} KiB at the end")
    return twice + lost + overlaps == 0


if __name__ == "__main__":
    sys.exit(not soak(int(sys.argv[1])))
