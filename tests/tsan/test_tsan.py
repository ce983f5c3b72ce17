"""A host that is built with ThreadSanitizer. `make test-tsan` runs these."""

import socket
from collections.abc import Callable
from pathlib import Path

import pytest

from harness.platforms import IS_TSAN
from harness.programs import Program, build, cases
from harness.sanitizer_reports import REPORT_TO_STDERR
from harness.server import Server

assert IS_TSAN, "these need TEST_PLATFORM=tsan"

HAND_OVERS, SIGNALS = "tests/tsan/hand_overs.c", "tests/tsan/signals.c"
Launch = Callable[..., Program]


@pytest.mark.parametrize("case", [case for case in cases(HAND_OVERS) if case != "racing_bodies"])
def test_no_race_is_reported(case: str, server: Server, launch: Launch) -> None:
    launch(server, build(HAND_OVERS), case, prompt_reports="on").succeeds()


def test_the_hosts_own_race_is_still_reported(server: Server, launch: Launch) -> None:
    host = launch(server, build(HAND_OVERS), "racing_bodies", **REPORT_TO_STDERR)
    assert host.exit_code() == 66
    (summary,) = host.said("SUMMARY")
    assert "data race" in summary and summary.endswith(" in race")


@pytest.mark.parametrize("case", cases(SIGNALS))
def test_a_handler_runs(case: str, server: Server, launch: Launch) -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        settings = {"core_url": url} if case == "in_a_health_check" else {}
        launch(server, build(SIGNALS), case, **settings).succeeds()


def test_the_whole_api_from_many_threads(server: Server, launch: Launch) -> None:
    case = "the_whole_api_from_many_threads"
    launch(server, build("tests/c/endurance.c"), case, prompt_reports="on").succeeds(200)


def test_over_https(https: Server, pki: Path, launch: Launch) -> None:
    settings = {"ca_file": pki / "ca.pem", "prompt_reports": "on"}
    launch(https, build(HAND_OVERS), "from_one_run_to_the_next", **settings).succeeds()
