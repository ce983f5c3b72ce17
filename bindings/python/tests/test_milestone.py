"""A signal's exception can come between any two steps of a wait."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import PATIENCE, until
from libsynapsys import _milestone
from libsynapsys._milestone import Milestone


def interrupt_at(step):
    def count(*_):
        nonlocal step
        step -= 1
        if step < 0:
            raise KeyboardInterrupt

    sys.setprofile(count)


@pytest.mark.parametrize("step", range(40))
def test_an_interrupted_wait_holds_nobody_up(monkeypatch, step):
    monkeypatch.setattr(_milestone, "LONGEST_WAIT", 0.001)
    milestone = Milestone()
    with pytest.raises(KeyboardInterrupt):
        interrupt_at(step)
        milestone.wait()
    reaching = threading.Thread(target=milestone.set_result, args=[None], daemon=True)
    reaching.start()
    reaching.join(PATIENCE)
    assert not reaching.is_alive()
    milestone.wait()


def test_every_waiter_gets_the_outcome():
    milestone, error = Milestone(), OSError("no")
    with ThreadPoolExecutor(3) as pool:
        waits = [pool.submit(milestone.wait) for _ in range(3)]
        until(lambda: len(milestone._gates) == 3)
        milestone.set_exception(error)
    assert [wait.exception() for wait in waits] == [error] * 3
