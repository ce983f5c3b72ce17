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


@pytest.mark.parametrize("step", range(24))
def test_an_interrupted_wait_holds_nobody_up(monkeypatch, step):
    monkeypatch.setattr(_milestone, "LONGEST_WAIT", 0.001)
    monkeypatch.setattr(_milestone, "_FIRST_WAITS", ())
    milestone = Milestone()
    with pytest.raises(KeyboardInterrupt):
        interrupt_at(step)
        milestone.wait()
    reaching = threading.Thread(target=milestone.reach, daemon=True)
    reaching.start()
    reaching.join(PATIENCE)
    assert not reaching.is_alive()
    milestone.wait()


def test_a_wait_soon_looks_again_without_being_woken():
    """Only then does Python run the handler of a signal that came just before the wait."""

    class Unannounced(Milestone):
        is_reached = property(lambda _: next(answers), lambda *_: None)

    answers = iter([False, False, True])
    Unannounced().wait()
    assert list(answers) == []


def test_every_waiter_gets_the_outcome():
    milestone, error = Milestone(), OSError("no")
    with ThreadPoolExecutor(3) as pool:
        waits = [pool.submit(milestone.wait) for _ in range(3)]
        until(lambda: len(milestone._wakers) == 3)
        milestone.reach(error)
    assert [wait.exception() for wait in waits] == [error] * 3
