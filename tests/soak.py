"""Random commands to 100 processes, while devcore is killed at random. usage: soak.py SECONDS

A command is superseded if the next one for its process is issued before Core has heard it
acknowledged. Any other is lost unless it is acknowledged and has had its effect.

Two more rounds have three siblings, and kill those at random too. One has no optional setting, and
the other names a folder. Each goes on until it has had 2,000 starts.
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

LEAST_STARTS = 2000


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
        # Core's reply to the beat that acknowledges a start comes while that run is on. A second
        # start in that reply is acknowledged, and rightly begins nothing.
        is_busy = not is_acknowledged(process) or process["currentState"] == "running"
        if desired == "running" and process["type"] == "progressive" and is_busy:
            continue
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
        Program(
            [program], log_level="silent", STATE_DIRECTORY=folder, **devcore.settings
        ) as worker,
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
    """Three workers that append to one file. One that is killed is replaced at once."""

    def __init__(self, stack, command, folder, settings):
        self.log = Path(folder, "events").open("ab", buffering=0)  # noqa: SIM115
        stack.callback(self.log.close)
        self.launch = lambda: stack.enter_context(Program(command, stdout=self.log, **settings))
        self.workers = [self.launch() for _ in range(3)]
        self.kills, self.chance = 0, random.Random(2)

    def harass(self):
        if self.chance.random() < 0.012:
            victim = self.workers.pop(self.chance.randrange(3)).process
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


class Console:
    """An operator who watches every process, and presses only the buttons that are not locked."""

    def __init__(self, devcore):
        self.devcore, self.chance = devcore, random.Random(1)
        self.latest_run, self.shown = {}, {}
        self.progressive, self.stopped = set(), set()

    def look(self):
        """Notes the state of each run whose start is acknowledged. Returns those processes."""
        unlocked = list(filter(is_acknowledged, self.devcore.processes()))
        for process in unlocked:
            if process["id"] in self.latest_run:
                self.shown[self.latest_run[process["id"]]].add(process["currentState"])
        return unlocked

    def press_a_button(self):
        unlocked = [it for it in self.look() if it["currentState"] != "stopping"]
        if not unlocked:
            return
        process = self.chance.choice(unlocked)
        if process["currentState"] != "running":
            self.devcore.command_id(process["id"], "running")
            run_id = self.latest_run[process["id"]] = self.devcore.process(process["name"])["runId"]
            self.shown[run_id] = set()
            if process["type"] == "progressive":
                self.progressive.add(run_id)
        elif self.chance.random() < 0.5:
            self.devcore.command_id(process["id"], "stopping")
            self.stopped.add(self.latest_run[process["id"]])


def soak_siblings(seconds, names_folder):
    program = build("tests/c/soak.c", flags=("-O2",))
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        devcore = stack.enter_context(Devcore(Path(folder, "state.json")))
        # An empty interval undoes the harness's own. The default folder stays out of the home.
        settings = {"heartbeat_interval": "", "STATE_DIRECTORY": folder, **devcore.settings}
        settings |= {"state_dir": folder} if names_folder else {}
        siblings, console = Siblings(stack, [program, "long"], folder, settings), Console(devcore)
        devcore.process("p0")
        began_at, core_kills = time.monotonic(), 0
        while time.monotonic() < began_at + seconds or len(console.shown) < LEAST_STARTS:
            siblings.harass()
            if console.chance.random() < 0.001:
                devcore.kill()
                time.sleep(console.chance.uniform(0, 3))
                devcore.up()
                core_kills += 1
            console.press_a_button()
            time.sleep(0.02)
        took = time.monotonic() - began_at
        time.sleep(20)  # For a takeover, a beat with the last commands, and one with their ends.
        console.look()
        final, events = {it["id"]: it for it in devcore.processes()}, siblings.events()
        crash_loops = {id for id, it in final.items() if ended_in_a_crash_loop(devcore, it)}

    def runs_that(word):
        return Counter(int(run_id) for what, _, run_id, _ in events if what == word)

    began, ended, told = runs_that("began"), runs_that("ended"), runs_that("told")
    shown, stopped, progressive = console.shown, console.stopped, console.progressive
    twice = sum(began[run] > 1 for run in progressive)
    lost = sum(not began[run] and "failed" not in shown[run] for run in progressive)
    # An endless start that is cut off before its body begins is resumed, unless it is stopped.
    lost += sum(not began[run] and run not in stopped for run in set(shown) - progressive)
    failures = [
        run
        for run in progressive
        if run % 7 == 0 or not ended[run] or (told[run] and run not in stopped)
    ]
    hidden = sum("idle" in shown[run] for run in failures)
    endless = {id: run for id, run in console.latest_run.items() if run not in progressive}
    wanted = {id for id, run in endless.items() if run not in stopped}
    missing = sum(final[id]["currentState"] != "running" for id in wanted - crash_loops)
    unwanted = sum(final[id]["currentState"] == "running" for id in set(endless) - wanted)
    overlaps = count_beside_itself(events)
    settings_text = "a named folder" if names_folder else "no optional setting"
    print(
        f"{took:.0f} s, three siblings, {settings_text}\n"
        f"siblings killed {siblings.kills} times, devcore {core_kills} times\n"
        f"starts {len(shown)}, of those progressive {len(progressive)}; "
        f"resumes {began.total() - len(began)}\n"
        f"lost {lost}, run twice {twice}, beside itself {overlaps}\n"
        f"failures {len(failures)}, shown as idle {hidden}\n"
        f"endless jobs that nobody stopped {len(wanted)}, of those not running {missing}, "
        f"and failed after three quick crashes {len(crash_loops & wanted)}\n"
        f"stopped jobs that run on {unwanted}"
    )
    return twice + overlaps + lost + hidden + missing + unwanted == 0


if __name__ == "__main__":
    seconds = int(sys.argv[1])
    with ProcessPoolExecutor(3) as pool:
        rounds = [pool.submit(soak, seconds)]
        rounds += [pool.submit(soak_siblings, seconds, named) for named in (False, True)]
    sys.exit(not all(it.result() for it in rounds))
