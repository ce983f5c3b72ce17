"""`synapsys-devcore conform` fails each wrong client on its row, and passes the right ones."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import ROOT, until
from harness.command import is_alive
from harness.conform import CONFORM, ROWS, assert_conforms, conform
from harness.docs import commands

CLIENT = [sys.executable, "-S", ROOT / "tests/conform/client.py"]
FAULTS = {
    "R1": ["new-name"],
    "R2": ["no-framework"],
    "R3": ["no-host"],
    "R4": [
        "fractional-interval",
        "slower-than-declared",
        "sleeps-after-a-beat",
        "slower-when-busy",
    ],
    "L1": ["drops-the-prefix", "no-bearer", "uneven", "waits-for-a-stop"],
    "L2": ["leaves-out-the-failed"],
    "L3": ["no-token-at-first"],
    "L4": ["silent-when-idle"],
    "L5": ["listens"],
    "C1": [
        "obeys-equal-stops",
        "obeys-lower-tokens",
        "one-token-for-all",
        "compares-tokens-as-text",
    ],
    "C2": ["acks-before-starting", "acks-a-start-it-drops"],
    "C3": ["acks-a-beat-late", "acks-a-beat-late extra-beats"],
    "C4": ["stops-at-any-idle", "stops-at-a-new-idle"],
    "C5": ["obeys-failed", "acks-failed"],
    "C6": ["rounds-the-run-id", "keeps-the-first-run-id", "no-run-id-while-stopping"],
    "S1": ["says-crashed"],
    "S2": ["idle-while-stopping", "running-while-stopping"],
    "S3": ["hides-failures", "forgets-a-failure", "a-new-idle-clears-a-failure"],
    "P1": ["endless-ends"],
    "P2": ["never-cancels"],
    "B1": ["no-timeout"],
    "B2": ["gives-up", "stops-without-core"],
    "B3": ["forgets-tokens"],
    "B4": ["strict-replies"],
    "T1": ["obeys-equal-starts"],
    "T2": ["repeats-the-hook", "acks-a-stop-at-its-end"],
    "T3": ["takes-back-tokens"],
    "T4": ["drops-a-whole-reply"],
}


def test_each_wrong_client_fails_its_row():
    assert [row for row in ROWS if row not in FAULTS] == ["S4"]
    cases = [(row, quirk) for row, quirks in FAULTS.items() for quirk in quirks]
    # They only wait for beats, so all run at once.
    with ThreadPoolExecutor(len(cases)) as pool:
        results = pool.map(
            lambda it: conform("--only", it[0], "--", *CLIENT, *it[1].split()), cases
        )
    for (row, quirk), done in zip(cases, results, strict=True):
        assert done.returncode == 1, (quirk, done.stdout, done.stderr)
        assert re.fullmatch(f"FAIL  {row}  .*: Core .*; expected .*; got .*\n", done.stdout), quirk
        assert not re.search("the client ended|first beat|not judged", done.stdout), done.stdout


@pytest.mark.parametrize(
    "habits",
    [
        "reconnects sorted-keys slow-launch",
        "extra-beats chunked queues-a-start",
    ],
)
def test_a_right_client_passes_whatever_its_habits(habits):
    assert_conforms(*CLIENT, *habits.split())


# bindings/tests has the probes in Ruby and PHP.
@pytest.mark.parametrize("language", ["c", "cpp", "rust", "go", "python"])
def test_our_probe_passes(language):
    if language == "python":
        assert_conforms(sys.executable, ROOT / "tools/probes/probe.py")
    else:
        assert_conforms(ROOT / f"target/probe-{language}")


def test_the_manuals_command(tmp_path):
    (tmp_path / "probe").symlink_to(ROOT / "target/probe-c")
    (command,) = commands("docs/ffi.md")
    script = f"PATH={CONFORM[0].parent}; {command.replace(' -- ', ' --only B4 -- ')}"
    assert subprocess.check_output(["sh", "-c", script], cwd=tmp_path).startswith(b"ok    B4  ")


def test_a_client_that_dies_keeps_the_rows_that_it_had_right():
    done = conform("--only", "R1,L4", "--", *CLIENT, "dies-with-a-job")
    assert re.fullmatch(
        r"ok    R1  .*\nFAIL  L4  .*the client ended \(exit status: 1\)\n", done.stdout
    )


def test_a_child_that_the_shell_left_it_is_spared():
    script = 'exec "$@" > >(cat)'
    command = ["bash", "-c", script, "-", *CONFORM, "--only", "B4", "--", *CLIENT]
    assert subprocess.check_output(command).startswith(b"ok    B4")


def test_only_and_json():
    done = conform("--json", "--only", " s4, b4,", "--", *CLIENT)
    assert (done.returncode, done.stderr) == (0, "")
    assert [(it["row"], it["result"], bool(it["reason"])) for it in json.loads(done.stdout)] == [
        ("S4", "skip", True),
        ("B4", "ok", False),
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--", "no-such-program"], 'cannot run "no-such-program"'),
        (["--only", "C1,C2", "--", "sh", "-c", "echo 'no \033gem' >&2; exit 2"], r"no \u{1b}gem"),
        (["--only", "C9", "--", "true"], 'no row "C9"'),
        ([], "<COMMAND>"),
    ],
)
def test_what_cannot_be_run_gives_2(arguments, words):
    done = conform(*arguments)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr, done.stderr


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM])
def test_each_client_has_a_home_and_nothing_is_left(ending, stack, tmp_path):
    (facts_file := tmp_path / "facts").touch()
    mine = {"SYNAPSYS_STATE_DIR": "mine", "STATE_DIRECTORY": "mine", "http_proxy": "mine"}
    env = os.environ | mine | {"FACTS": str(facts_file)}
    rows = "B2,T3" if ending else "B4,T1"
    screen, terminal = (stack.enter_context(os.fdopen(it, "r+b", 0)) for it in pty.openpty())
    command = [*CONFORM, "--only", rows, "--", *CLIENT, "leaves-children"]
    process = stack.enter_context(subprocess.Popen(command, env=env, stderr=terminal))
    until(lambda: facts_file.read_text().count("\n") == 2)
    assert screen.read(24) == b"\r0 of 2 scenarios done, "
    if ending:
        process.send_signal(ending)
    # B2's outage alone lasts longer than a signal is given here.
    assert process.wait(10 if ending else 60) == (130 if ending else 0)

    facts = [json.loads(line) for line in facts_file.read_text().splitlines()]
    assert not [pid for it in facts for pid in it["pids"] if is_alive(pid)]
    folders = {it["env"][name] for it in facts for name in ["HOME", "XDG_STATE_HOME"]}
    assert len(folders) == 4 and not [folder for folder in folders if Path(folder).exists()]
    assert not set(mine) & set(facts[0]["env"])
