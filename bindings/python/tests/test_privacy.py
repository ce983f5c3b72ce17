"""Core sees no more of a record than the application's own handlers put on the console."""

import contextlib
import copy
import io
import logging
import logging.handlers
import multiprocessing
import queue
import sys
import threading
import types

import pytest

from libsynapsys import RunLogHandler, Synapsys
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


class PassesOnACopy(logging.Handler):
    def emit(self, record):
        handler(None, mask_arguments).handle(copy.copy(record))


class Numbering(logging.Formatter):
    count = 0

    def format(self, record):
        self.count += 1
        return f"#{self.count} {super().format(record)}"


def handler(formatter=None, *filters, level=0, made=None):
    made = made or logging.StreamHandler(sys.stderr)
    made.setFormatter(formatter)
    made.setLevel(level)
    made.filters += filters
    return made


def private():
    return logging.StreamHandler(io.StringIO())


def mask_arguments(record):
    record.args = ("***",)
    return True


def queued(stack, *handlers, kind=queue.Queue):
    listener = logging.handlers.QueueListener(kind(), *handlers, respect_handler_level=True)
    listener.start()
    stack.callback(listener.stop)
    return logging.handlers.QueueHandler(listener.queue)


def logger_with(*handlers):
    logger = logging.Logger("app")
    logger.handlers = list(handlers)
    return logger


WHOLE, MASKED = ["INFO app: it is hunter2"], ["it is ***"]


@pytest.mark.parametrize(
    ("handlers", "output"),
    [
        (lambda _: [], []),
        (lambda _: [logging.NullHandler()], []),
        (lambda _: [private()], []),
        (lambda _: [handler()], WHOLE),
        (lambda _: [logging.StreamHandler(sys.__stdout__)], WHOLE),
        (lambda _: [handler(), private(), handler()], WHOLE),
        (lambda _: [private(), handler(Masking("> %(message)s"))], ["> it is ***"]),
        (lambda _: [handler(), handler(Masking())], MASKED),
        (lambda _: [handler(logging.Formatter("%(message).5s"))], ["it is"]),
        (lambda _: [handler(None, mask_arguments)], ["INFO app: it is ***"]),
        (lambda _: [handler(None, lambda _: False)], []),
        (lambda _: [private(), handler(level=logging.WARNING)], []),
        (lambda _: [MasksAsItEmits(sys.stdout)], MASKED),
        (lambda _: [MasksAsItEmits(io.StringIO())], []),
        (lambda _: [PrintsMasked()], MASKED),
        (lambda _: [PassesOnACopy()], MASKED),
        (lambda _: [Bridge()], []),
        (lambda _: [logging.handlers.MemoryHandler(1, target=handler(Masking()))], MASKED),
        (lambda _: [logging.handlers.MemoryHandler(9, target=private())], []),
        (lambda _: [logging.handlers.QueueHandler(queue.Queue())], []),
        (lambda it: [queued(it, handler(Masking()))], MASKED),
        (lambda it: [queued(it, PrintsMasked(), kind=queue.SimpleQueue)], MASKED),
        (lambda it: [queued(it, handler(), kind=multiprocessing.Queue)], WHOLE),
        (lambda it: [queued(it, queued(it, private()), handler(level=logging.ERROR))], []),
        (lambda it: [queued(it, queued(it, handler()))], WHOLE),
        (lambda it: [queued(it, handler()), handler(), queued(it, handler())], WHOLE),
        (lambda _: [private(), RunLogHandler()], WHOLE),
        (lambda _: [handler(), RunLogHandler(), RunLogHandler()], WHOLE),
        (lambda _: [RunLogHandler(logging.ERROR)], []),
        (lambda _: [handler(), handler(Masking(), made=RunLogHandler())], MASKED),
        (lambda it: [queued(it, private(), RunLogHandler())], WHOLE),
    ],
)
def test_a_password(handlers, output, stack):
    logger = logger_with(*handlers(stack))
    assert run_job(lambda: logger.info("it is %s", "hunter2")).output == output


def test_an_audit_file_keeps_its_records_and_a_file_that_is_the_console_does_not(core, script):
    program = script(
        """
        for name, path in [("audit", "audit.log"), ("console", "/dev/stdout")]:
            logging.getLogger(name).addHandler(logging.FileHandler(path, delay=True))
        @worker.progressive
        def job():
            for name in ("audit", "console", "unconfigured"):
                logging.getLogger(name).warning("hello")
        worker.start(), input()
        print(open("audit.log").read(), file=sys.stderr)
        """
    )
    core.start("job", then="idle")
    program.send_line()
    program.succeeds()
    assert core.messages("job") == ["WARNING console: hello", "WARNING unconfigured: hello"]
    assert program.stderr.split() == ["hello", "hello"]


@pytest.mark.parametrize("is_queued", [False, True])
@pytest.mark.parametrize("is_clock_stuck", [False, True])
def test_the_applications_log_is_what_it_would_be_without_us(is_queued, is_clock_stuck, capsys):
    def log_with(run):
        seen, attributes = set(), set()

        def drop_repeats(record):
            attributes.update(vars(record))
            return record.getMessage() not in seen and not seen.add(record.getMessage())

        with contextlib.ExitStack() as stack:
            console = handler(Numbering(), drop_repeats)
            logger = logger_with(queued(stack, console) if is_queued else console)
            if is_clock_stuck:
                logger.addFilter(lambda record: setattr(record, "created", 1.0) or True)
            result = run(lambda: [logger.info("line %d", n // 2) for n in range(200)])
        return result, (capsys.readouterr().err, attributes)

    (_, alone), (outcome, watched) = log_with(lambda job: job()), log_with(run_job)
    assert watched == alone and alone[0].endswith("#100 line 99\n")
    assert outcome.output == [f"INFO app: line {n}" for n in range(100)]


def test_a_record_that_was_held_back_goes_only_to_the_run_that_logged_it():
    logger = logger_with(logging.handlers.MemoryHandler(9, target=handler()))
    logger.info("the application's")
    output = run_job(lambda: logger.info("held") or logger.error("flushes")).output
    assert output == ["INFO app: held", "ERROR app: flushes"]


def test_a_stuck_listener_does_not_keep_a_run_from_ending(stack):
    release = threading.Event()
    logger = logger_with(queued(stack, handler(None, lambda _: release.wait())))
    stack.callback(release.set)
    outcome = run_job(lambda: logger.info("late"))
    assert (outcome.state, outcome.output) == ("idle", [])


def test_our_handler_leaves_no_traceback_for_the_next_and_ignores_the_application(capsys):
    class Terse(logging.Formatter):
        def formatException(self, _):
            return "hidden"

    logger = logger_with(RunLogHandler(), handler(Terse()))
    logger.info("outside")
    outcome = run_job(lambda: logger.error("failed", exc_info=ValueError("why")))
    assert outcome.stderr == outcome.output == ["ERROR app: failed", "ValueError: why"]
    assert capsys.readouterr().err.split() == ["outside", "failed", "hidden"]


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


def test_a_stderr_that_leads_to_a_private_log_is_no_console(monkeypatch):
    proxy = types.SimpleNamespace(write=logger_with(private()).error, flush=lambda: None)
    monkeypatch.setattr(sys, "stderr", proxy)
    logger = logger_with(handler())
    assert run_job(lambda: logger.info("logged") or print("printed", file=sys.stderr)).output == []


def test_a_worker_that_is_off_checks_no_variable_and_says_so(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("SYNAPSYS_CORE_URL", "changeme")
    with Synapsys(enabled=False):
        assert len(caplog.messages) == 1 and "is off" in caplog.messages[0]
