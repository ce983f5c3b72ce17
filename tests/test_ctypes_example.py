"""The script in plain ctypes, with nothing but the shared library."""

import signal
import sys
from collections.abc import Callable

import pytest

from harness import RELEASE, ROOT, SHUT_DOWN, until
from harness.devcore import Devcore
from harness.programs import Program

SCRIPT = ROOT / "examples-ctypes/worker.py"
Launch = Callable[..., Program]


@pytest.fixture
def script(devcore: Devcore, launch: Launch) -> Launch:
    command = [sys.executable, "-I", "-S", SCRIPT]
    usual = {"LD_LIBRARY_PATH": RELEASE, "prompt_reports": "on"}
    return lambda *words, **settings: launch(devcore, *command, *words, **usual, **settings)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_runs_stops_and_obeys_a_signal(devcore: Devcore, script: Launch, number: int) -> None:
    worker = script()
    devcore.start("ticker")
    assert until(lambda: devcore.messages("ticker"))[0].startswith("tick at ")
    devcore.stop("ticker")
    devcore.start("ticker")
    worker.process.send_signal(number)
    worker.succeeds()
    assert devcore.process("ticker")["currentState"] == "idle"
    assert devcore.messages("ticker")[-1] == SHUT_DOWN and "Traceback" not in worker.stderr


def test_an_exception_is_a_failure_with_its_traceback(devcore: Devcore, script: Launch) -> None:
    worker = script("often")
    devcore.start("ticker", then="failed")
    worker.terminate()
    text = "\n".join(devcore.messages("ticker", "error"))
    assert text.startswith("Traceback") and "in ticker" in text and "ValueError" in text


def test_it_names_a_missing_setting(script: Launch) -> None:
    worker = script(core_url="")
    assert worker.exit_code() == 1 and "core-url" in worker.stderr


def test_it_is_short() -> None:
    assert len(SCRIPT.read_text().splitlines()) < 60
