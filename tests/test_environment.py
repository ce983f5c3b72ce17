"""The library reads its variables however the host has loaded it."""

import pytest

from harness.platforms import PLATFORM
from harness.programs import build


@pytest.fixture
def deep_bound(launch):
    def deep_bound(core, **settings):
        # The sanitizers refuse RTLD_DEEPBIND.
        program = build("tests/c/deep_binding.c", flags=(), link=())
        return launch(core, program, PLATFORM.products / PLATFORM.library, **settings)

    return deep_bound


@pytest.mark.glibc
def test_deep_binding_hides_no_setting_and_no_misspelling(devcore, deep_bound):
    host = deep_bound(devcore, ca_fiel="x", workername="spelt-otherwise", worker_name="")
    host.prints("started")
    process = devcore.process("once")
    assert (process["workerName"], process["host"]) == ("spelt-otherwise", "set-by-the-host")
    assert "did you mean SYNAPSYS_CA_FILE?" in host.says("SYNAPSYS_CA_FIEL")


@pytest.mark.glibc
def test_deep_binding_hides_no_proxy(server, deep_bound):
    host = deep_bound(server, core_url="http://core.invalid", HTTP_PROXY=server.url)
    host.prints("started")
    assert server.next_beats(1)
