import asyncio
import logging
import sys

import pytest

from libsynapsys.testing import run_job, start_job


def ticker(stop):
    while not stop.wait(0.01):
        print("tick")


def test_ticker():
    with start_job(ticker) as job:
        job.wait_for_output("tick")
        assert job.stop().state == "idle"


def test_a_failure_has_its_error_and_its_output():
    logger = logging.Logger("app")

    def job():
        print("one")
        logger.error("two")
        raise KeyError("boom")

    console, outcome = sys.stdout, run_job(job)
    assert outcome.state == "failed" and isinstance(outcome.error, KeyError)
    assert outcome.stdout == ["one"] and outcome.output[:2] == ["one", "ERROR app: two"]
    assert outcome.stderr[-1] == "KeyError: 'boom'" and sys.stdout is console


def test_an_async_job_is_cancelled_and_its_hooks_run_in_order():
    async def job():
        try:
            print("began")
            await asyncio.Event().wait()
        finally:
            print("ended")

    with start_job(job, after_stop=lambda: print("after")) as running:
        with pytest.raises(TimeoutError):
            running.wait(0)
        running.wait_for_output("began")
        assert running.stop().output == ["began", "ended", "after"]


def test_a_carriage_return_in_an_error_hides_nothing():
    def hook():
        raise OSError("first\rsecond")

    with start_job(lambda stop: stop.wait(), on_stop=hook) as job:
        assert job.stop().stderr[-2:] == ["OSError: first", "second"]
