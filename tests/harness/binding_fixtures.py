"""The fixtures that bindings/tests and bindings/frameworks share."""

import contextlib
import subprocess
import textwrap

import pytest

from . import RELEASE
from .devcore import Devcore
from .programs import Program


@pytest.fixture
def core():
    with Devcore() as core:
        yield core


@pytest.fixture
def launch(core, tmp_path):
    with contextlib.ExitStack() as stack:

        def launch(*command, **settings):
            options = {"cwd": tmp_path, "prompt_reports": "on", "LD_LIBRARY_PATH": RELEASE}
            words = [textwrap.dedent(str(word)) for word in command]
            return stack.enter_context(Program(words, **options | core.settings | settings))

        yield launch


@pytest.fixture
def shell(tmp_path):
    return lambda script, env: subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=env, check=True
    )
