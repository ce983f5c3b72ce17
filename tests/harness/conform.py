"""Runs `synapsys-devcore conform`."""

import re
import subprocess

from . import ROOT

CONFORM = [ROOT / "target/release/synapsys-devcore", "conform"]
ROWS = re.findall(r"^\| ([A-Z]\d) \|", (ROOT / "docs/protocol.md").read_text(), re.MULTILINE)


def conform(*arguments):
    return subprocess.run([*CONFORM, *arguments], capture_output=True, text=True, timeout=100)


def assert_conforms(*probe):
    """The rows must be those of the manual's checklist."""
    done = conform("--", *probe)
    results = [tuple(line.split()[:2]) for line in done.stdout.splitlines()]
    expected = [("skip" if row == "S4" else "ok", row) for row in ROWS]
    assert (done.returncode, results) == (0, expected), done.stdout + done.stderr
