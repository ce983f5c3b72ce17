"""Runs one of your jobs in a unit test, with no worker and no Core.

It writes no file. pytest's log handlers do not write to the console, so a job's records are not in
its output: use `caplog`, or add a `RunLogHandler`.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from . import _exit
from ._capture import console
from ._native import LOG_ERROR, NativeRun
from ._process import Hook, Process, ProcessState, ProcessType
from ._run import Run

__all__ = ["Outcome", "RunningJob", "run_job", "start_job"]


@dataclass(frozen=True)
class Outcome:
    """What Core would know of a run that has ended."""

    state: ProcessState
    #: What made it fail.
    error: BaseException | None
    #: Every line, in order.
    output: list[str]
    stdout: list[str]
    stderr: list[str]


class RunningJob:
    """Comes from `start_job`. Leaving a `with` block stops it."""

    def __init__(self, process: Process) -> None:
        self._patches = contextlib.ExitStack()
        self._patches.enter_context(console.in_place())
        self._patches.enter_context(_exit.order.in_place())
        self._run = Run(process, NativeRun.rehearse(process.name), None, _log)
        self._run.launch()

    @property
    def output(self) -> list[str]:
        """Its lines so far."""
        return [text for _, text in json.loads(self._run.native.transcript())["lines"]]

    def wait_for_output(self, text: str, timeout: float = 10) -> None:
        """Waits until a line contains `text`, or raises `TimeoutError`."""
        # Not in native code, where under gevent the wait would hold up the job.
        deadline = time.monotonic() + timeout
        while not any(text in line for line in self.output):
            if time.monotonic() > deadline:
                raise TimeoutError(f"no line contains {text!r}; there are {self.output}")
            time.sleep(0.005)

    def stop(self, timeout: float | None = 10) -> Outcome:
        """Asks it to stop, as an operator would, and waits."""
        self._run.native.rehearse_stop()
        self._run.stop()
        return self.wait(timeout)

    def wait(self, timeout: float | None = 10) -> Outcome:
        """Waits for its end, or raises `TimeoutError`."""
        try:
            self._run.ended.result(timeout)
        except concurrent.futures.TimeoutError:
            raise TimeoutError(f"the job is still running after {timeout} s") from None
        self._patches.close()
        transcript = json.loads(self._run.native.transcript())
        lines, has_failed = transcript["lines"], transcript["outcome"]["result"] == "failed"
        return Outcome(
            ProcessState.FAILED if has_failed else ProcessState.IDLE,
            self._run.error,
            [text for _, text in lines],
            [text for stream, text in lines if stream == "stdout"],
            [text for stream, text in lines if stream == "stderr"],
        )

    def __enter__(self) -> RunningJob:
        return self

    def __exit__(self, *_: object) -> None:
        with self._patches:
            self.stop()


def start_job(
    function: Callable[..., object],
    *,
    on_stop: Hook | None = None,
    after_stop: Hook | None = None,
    own_tasks: bool = True,
) -> RunningJob:
    """Begins a run of `function`, as a worker would."""
    name = getattr(function, "__name__", "job").strip("<>")
    return RunningJob(Process(ProcessType.ENDLESS, function, name, on_stop, after_stop, own_tasks))


def run_job(function: Callable[..., object], timeout: float | None = 10) -> Outcome:
    """Runs a job that finishes by itself."""
    with start_job(function) as job:
        return job.wait(timeout)


def _log(level: int, message: str) -> None:
    logging.getLogger("libsynapsys").log(
        logging.ERROR if level == LOG_ERROR else logging.WARNING, message
    )
