"""A job learns who stopped it."""

from pathlib import Path

import pytest

from harness import until
from harness.devcore import Devcore
from harness.state_lock import lock_replaced
from libsynapsys import StopSignal, Synapsys
from libsynapsys.testing import run_job, start_job


@pytest.mark.parametrize(
    "reason", ["operator", "shutdown", pytest.param("host", marks=pytest.mark.unix)]
)
def test_a_job_reads_who_stopped_it_and_the_answer_outlasts_the_run(
    reason: str, core: Devcore, worker: Synapsys, state_home: Path
) -> None:
    signals: list[StopSignal] = []
    seen: list[str | None] = []

    @worker.endless
    def job(stop: StopSignal) -> None:
        seen.append(stop.stop_reason)
        signals.append(stop)
        stop.wait()
        seen.append(stop.stop_reason)

    worker.start()
    core.start("job")
    until(lambda: signals)
    if reason == "host":
        with lock_replaced(state_home):
            until(lambda: len(seen) == 2)
            worker.stop()
    elif reason == "operator":
        core.stop("job")
    worker.stop()
    assert (seen, signals[0].stop_reason) == ([None, reason], reason)


def test_the_stop_of_a_unit_test_is_an_operators() -> None:
    with start_job(lambda stop: print(stop.wait() and stop.stop_reason)) as job:
        assert job.stop().output == ["operator"]


def test_a_run_that_finishes_has_no_reason() -> None:
    signals: list[StopSignal] = []
    run_job(lambda stop: signals.append(stop))
    assert signals[0].stop_reason is None


def test_an_event_that_the_program_sets_is_the_hosts_stop() -> None:
    stop = StopSignal("a")
    stop.event.set()
    assert stop.stop_reason == "host"
