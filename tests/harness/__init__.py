"""What the tests, the soak and the benchmarks share. Everything here stays on loopback."""

import os
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "target" / "release"
TOKEN = "syn_test_5ecret"
PATIENCE = 30
SHUT_DOWN = "[Synapsys] stopped by the worker's shutdown"


def until(condition, what="a condition", seconds=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.01)
    return value


def environment(**settings):
    """The inherited one without its proxies and settings. core_url=x sets SYNAPSYS_CORE_URL."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and not name.upper().startswith("SYNAPSYS")
    }
    return inherited | {
        name if name.isupper() or name.endswith("_proxy") else f"SYNAPSYS_{name.upper()}": str(
            value
        )
        for name, value in settings.items()
    }
