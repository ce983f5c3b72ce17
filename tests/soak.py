"""Random commands to 100 processes, while devcore is killed at random. usage: soak.py SECONDS

A command is superseded if the next one for its process is issued before Core has heard it
acknowledged. Any other is lost unless it is acknowledged and has had its effect.

A second round has two siblings with one `state-dir`, and kills those at random too.
"""

import contextlib
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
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


def issue_commands(devcore, seconds, chance, harass=lambda: None):
    """Returns each command with what Core knew just before the next, and the number of kills."""
    history, latest, kills = [], {}, 0
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        harass()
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
    for what, name, *_ in events:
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

    began = {int(run_id) for what, _, run_id, _ in events if what == "began"}
    standing = [command for command in history if is_acknowledged(command[2])] + last
    lost = sum(not (is_acknowledged(c[2]) and had_its_effect(c, began)) for c in standing)
    twice, overlaps = len(events) - len(set(events)), count_overlaps(events)
    issued = len(history) + len(last)
    print(f"{seconds} s, 100 processes, devcore killed {kills} times, {len(began)} runs")
    print(f"commands issued {issued}, superseded {issued - len(standing)}")
    print(f"applied twice {twice}, lost {lost}, overlapping runs {overlaps}")
    print(f"resident memory {memory[0]} KiB at the start, {memory[1]} KiB at the end")
    return twice + lost + overlaps == 0


class Siblings:
    """Two workers that append to one file. One that is killed is replaced at once."""

    def __init__(self, stack, command, folder, settings):
        self.log = Path(folder, "events").open("ab", buffering=0)  # noqa: SIM115
        stack.callback(self.log.close)
        options = {"state_dir": folder, "log_level": "silent", "stdout": self.log, **settings}
        self.launch = lambda: stack.enter_context(Program(command, **options))
        self.workers, self.kills, self.chance = [self.launch(), self.launch()], 0, random.Random(2)

    def harass(self):
        if self.chance.random() < 0.006:
            victim = self.workers.pop(self.chance.randrange(2)).process
            victim.send_signal(self.chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
            victim.wait()
            self.workers.append(self.launch())
            self.kills += 1

    def events(self):
        return [tuple(line.split()) for line in Path(self.log.name).read_text().splitlines()]


def count_beside_itself(events):
    """A run is beside itself if its program says anything after another has begun that process."""
    live, superseded, overlaps = {}, set(), 0
    for what, name, _, pid in events:
        overlaps += pid in superseded
        if what == "began" and name in live:
            overlaps += live[name] == pid
            superseded.add(live[name])
        if what == "began":
            live[name] = pid
        elif what == "ended":
            live.pop(name, None)
    return overlaps


def ended_in_a_crash_loop(devcore, process):
    """Quick kills are what that rule is for, so it is counted apart."""
    runs = range(len(process["executionIds"])) if process["currentState"] == "failed" else []
    return any(
        "three times" in it for run in runs for it in devcore.messages(process["name"], run=run)
    )


def soak_restarts(seconds):
    program = build("tests/c/soak.c", flags=("-O2",))
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        devcore = stack.enter_context(Devcore(Path(folder, "state.json")))
        siblings = Siblings(stack, [program], folder, devcore.settings)
        devcore.process("p0")
        history, last, kills = issue_commands(devcore, seconds, random.Random(1), siblings.harass)
        time.sleep(4)  # For a takeover, and the stops that take two seconds.
        final, events = {it["id"]: it for it in devcore.processes()}, siblings.events()
        crash_loops = {id for id, it in final.items() if ended_in_a_crash_loop(devcore, it)}

    began = Counter(int(run_id) for what, _, run_id, _ in events if what == "began")
    starts = [it for it in history + last if it[0] == "running" and is_acknowledged(it[2])]
    once = [(run_id, it) for _, run_id, it in starts if it["type"] == "progressive"]
    twice = sum(began[run_id] > 1 for run_id, _ in once)
    lost = sum(not began[run_id] and it["currentState"] != "failed" for run_id, it in once)
    wanted = [
        it["id"] for desired, _, it in last if desired == "running" and it["type"] == "endless"
    ]
    missing = sum(final[id]["currentState"] != "running" and id not in crash_loops for id in wanted)
    unwanted = sum(
        final[it["id"]]["currentState"] == "running"
        for desired, _, it in last
        if desired == "stopping"
    )
    overlaps = count_beside_itself(events)
    print(f"{seconds} s, two siblings, killed {siblings.kills} times, devcore {kills} times")
    resumes = began.total() - len(began)
    print(f"commands issued {len(history) + len(last)}, runs {len(began)}, resumes {resumes}")
    print(f"run twice {twice}, beside itself {overlaps}, neither run nor failed {lost}")
    print(f"endless jobs that nobody stopped {len(wanted)}, of those not running {missing}")
    print(f"and failed after three quick crashes {len(crash_loops & set(wanted))}")
    print(f"stopped jobs that run on {unwanted}")
    return twice + overlaps + lost + missing + unwanted == 0


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        rounds = [pool.submit(it, int(sys.argv[1])) for it in (soak, soak_restarts)]
    sys.exit(not all(it.result() for it in rounds))
