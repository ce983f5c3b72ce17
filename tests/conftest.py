import contextlib

import pytest

from harness.devcore import Devcore
from harness.programs import Program, Puppet
from harness.server import Server


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def devcore(stack, tmp_path):
    return stack.enter_context(Devcore(state=tmp_path / "devcore.json"))


@pytest.fixture
def server(stack):
    return stack.enter_context(Server())


@pytest.fixture
def launch(stack):
    def launch(core, *command, **options):
        return stack.enter_context(Program(command, **core.settings | options))

    return launch


@pytest.fixture
def puppet(stack):
    return lambda core, **options: stack.enter_context(Puppet(**core.settings | options))
