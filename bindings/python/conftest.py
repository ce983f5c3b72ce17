import contextlib
import os
import sys
import textwrap

import pytest

from harness.devcore import Devcore
from harness.programs import Program
from harness.state_home import state_home  # noqa: F401
from libsynapsys import Synapsys


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SYNAPSYS_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def core():
    with Devcore() as core:
        yield core


@pytest.fixture
def worker(core):
    quick = {"heartbeat_interval": "1s", "prompt_reports": True}
    worker = Synapsys(worker_name="test", **quick, **core.settings)
    yield worker
    worker.stop()


@pytest.fixture
def script(core, tmp_path, stack):
    """Runs code in an interpreter of its own, with a `worker` ready for it."""
    prelude = "import asyncio, logging, os, sys, time\nfrom libsynapsys import *\n"

    def run(code, **settings):
        source = f"{prelude}worker = Synapsys()\n{textwrap.dedent(code)}"
        options = {"cwd": tmp_path, "prompt_reports": "on", "PYTHONUNBUFFERED": 1}
        options |= core.settings | settings
        return stack.enter_context(Program([sys.executable, "-c", source], **options))

    return run
