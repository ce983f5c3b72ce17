"""The example of a worker inside a libuv loop."""

import signal
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import SHUT_DOWN, until
from harness.devcore import Devcore
from harness.programs import LINK, Program, build

Launch = Callable[..., Program]


@pytest.fixture
def example() -> Path:
    return build("examples-c/libuv.c", link=(*LINK, "-luv"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_runs_stops_and_obeys_a_signal(
    core: Devcore, launch: Launch, example: Path, number: int
) -> None:
    program = launch(example)
    core.start("memory")
    assert until(lambda: core.messages("memory"))[0].endswith(" MiB free")
    core.stop("memory")
    core.start("memory")
    threads = Path(f"/proc/{program.process.pid}/task").glob("*/comm")
    names = [thread.read_text().strip() for thread in threads]
    assert len([name for name in names if not name.startswith("synapsys-")]) == 1
    assert "synapsys-run" not in names
    program.process.send_signal(number)
    program.succeeds()
    assert core.process("memory")["currentState"] == "idle"
    assert core.messages("memory")[-1] == SHUT_DOWN


def test_a_failure_reaches_core(core: Devcore, launch: Launch, example: Path) -> None:
    program = launch(example, 2**60)
    core.start("memory", then="failed")
    assert until(lambda: core.messages("memory", "error")) == ["too little memory is free"]
    program.terminate()


@pytest.mark.parametrize("setting", [{"core_url": ""}, {"fail_fast": "on"}], ids=["now", "later"])
def test_a_start_that_fails_says_why(
    core: Devcore, launch: Launch, example: Path, setting: dict[str, str]
) -> None:
    core.kill()
    program = launch(example, **setting)
    assert program.exit_code() == 2
    assert program.said("core-url" if "core_url" in setting else "refused")
