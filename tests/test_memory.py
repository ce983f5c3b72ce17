"""The resident memory of a worker whose runs write far more than its buffer holds."""

import pytest

from harness import until
from harness.programs import build, cases
from harness.server import hang_up

SOURCE = "tests/c/talkative_crowd.c"


@pytest.mark.parametrize("is_core_up", [False, True])
@pytest.mark.parametrize("case", cases(SOURCE))
def test_3000_runs_of_2000_lines_stay_under_32_mb(case, is_core_up, server, launch):
    host = launch(server, build(SOURCE, flags=("-O2",)), case, LINE_WIDTH=100)
    host.prints("accepted")
    if not is_core_up:
        server.answer = hang_up
    host.send_line()
    until(lambda: "written" in host.stdout, "all the lines", seconds=180)
    host.send_line()
    host.prints("ended")
    server.next_beats(2)
    # This is the peak, so it covers the time when the runs lived too.
    assert host.proc_status("VmHWM") * 1024 < 32_000_000
    assert any(b'"logs"' in beat.raw for beat in server.beats) or not is_core_up
