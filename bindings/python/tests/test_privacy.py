"""Core sees no more of a record than the application's own handlers let out."""

import io
import logging
import logging.handlers
import queue
import sys

import pytest

from libsynapsys import Synapsys
from libsynapsys.testing import run_job


def mask(text):
    return text.replace("hunter2", "***")


class Masking(logging.Formatter):
    def format(self, record):
        return mask(super().format(record))


class MasksAsItEmits(logging.StreamHandler):
    def emit(self, record):
        self.stream.write(mask(self.format(record)) + "\n")


class PrintsMasked(logging.Handler):
    def emit(self, record):
        print(mask(self.format(record)))


class Bridge(logging.Handler):
    def emit(self, record):
        pass


def handler(formatter=None, *filters, level=0):
    made = logging.StreamHandler(io.StringIO())
    made.setFormatter(formatter)
    made.setLevel(level)
    made.filters += filters
    return made


def mask_arguments(record):
    record.args = ("***",)
    return True


def queued(stack):
    listener = logging.handlers.QueueListener(queue.Queue(), handler(Masking()))
    listener.start()
    stack.callback(listener.stop)
    return [logging.handlers.QueueHandler(listener.queue)]


@pytest.mark.parametrize(
    ("handlers", "output"),
    [
        (lambda _: [], ["INFO app: it is hunter2"]),
        (lambda _: [logging.NullHandler()], ["INFO app: it is hunter2"]),
        (lambda _: [handler()], ["INFO app: it is hunter2"]),
        (lambda _: [handler(Masking("> %(message)s"))], ["> it is ***"]),
        (lambda _: [handler(), handler(Masking())], ["it is ***"]),
        (lambda _: [handler(logging.Formatter("%(message).5s"))], ["it is"]),
        (lambda _: [handler(None, mask_arguments)], ["INFO app: it is ***"]),
        (lambda _: [handler(None, lambda _: False)], []),
        (lambda _: [handler(level=logging.WARNING)], []),
        (lambda _: [MasksAsItEmits(io.StringIO())], ["it is ***"]),
        (lambda _: [PrintsMasked()], ["it is ***"]),
        (lambda _: [Bridge()], []),
        (lambda _: [logging.handlers.MemoryHandler(9, target=handler(Masking()))], ["it is ***"]),
        (lambda _: [logging.handlers.QueueHandler(queue.Queue())], []),
        (queued, ["it is ***"]),
    ],
)
def test_a_password(handlers, output, stack):
    logger = logging.Logger("app")
    logger.handlers = handlers(stack)
    assert run_job(lambda: logger.info("it is %s", "hunter2")).output == output


def test_a_password_in_a_traceback():
    logger = logging.Logger("app")
    logger.addHandler(handler(Masking()))
    output = run_job(lambda: logger.error("failed", exc_info=ValueError("hunter2"))).output
    assert output == ["failed", "ValueError: ***"]


@pytest.mark.parametrize("is_proxy", [True, False])
def test_a_stdout_that_leads_to_logging_gives_each_line_once(is_proxy, monkeypatch):
    logger = logging.Logger("app")
    logger.addHandler(handler(Masking()))

    class LineByLine:
        held = ""

        def write(self, text):
            *lines, self.held = (self.held + text).split("\n")
            for line in lines if is_proxy else ():
                logger.info(line)

    monkeypatch.setattr(sys, "stdout", LineByLine())
    output = run_job(lambda: print("it is", "hunter2") or print("end", end="")).output
    assert output == (["it is ***"] if is_proxy else ["it is hunter2", "end"])


def test_a_worker_that_is_off_checks_no_variable_and_says_so(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("SYNAPSYS_CORE_URL", "changeme")
    with Synapsys(enabled=False):
        assert len(caplog.messages) == 1 and "is off" in caplog.messages[0]
