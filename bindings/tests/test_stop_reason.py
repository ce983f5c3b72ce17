"""A job learns who stopped it, and the status counts its runs."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest

from harness.devcore import Devcore
from harness.programs import Program
from harness.state_lock import lock_replaced
from test_defaults import LUA, php, ruby

Launch = Callable[..., Program]

# Each has the command, its job, and what that prints while there is no stop.
WORKERS = {
    "ruby": (
        ruby('p run.stop_reason; run.wait_stop; puts "stop reason: #{run.stop_reason}"'),
        "job0",
        "nil",
    ),
    "php": (
        php(
            "var_dump($run->stopReason()); $run->waitStop();"
            "echo 'stop reason: ', $run->stopReason(), PHP_EOL"
        ),
        "job0",
        "NULL",
    ),
    "lua": (LUA, "ticker", "tick"),
}


@pytest.mark.parametrize("reason", ["operator", "shutdown", "host"])
@pytest.mark.parametrize("language", WORKERS)
def test_a_job_reads_who_stopped_it(
    language: str, reason: str, core: Devcore, launch: Launch, state_home: Path
) -> None:
    command, name, before = WORKERS[language]
    program = launch(*command)
    core.start(name)
    program.prints(before)
    if reason == "host":
        with lock_replaced(state_home):
            program.prints("stop reason")
    elif reason == "operator":
        core.stop(name)
    program.terminate()
    assert f"stop reason: {reason}\n" in program.stdout


def test_ruby_has_the_reason_after_the_end_and_none_without_a_stop(
    core: Devcore, launch: Launch
) -> None:
    program = launch(*ruby("at_exit { p [run.name, run.stop_reason] }; run.wait_stop if n == 1", 2))
    core.start("job0", then="idle")
    core.start("job1")
    core.stop("job1")
    program.terminate()
    assert '["job0", nil]' in program.stdout and '["job1", :operator]' in program.stdout


PHP_FAILS = php("usleep(50000); throw new Exception()")[-1]
COUNTED = {
    "ruby": ruby("at_exit { warn worker.status['processes'].to_json }; sleep 0.05; raise 'no'"),
    "php": ["php", "-r", f"{PHP_FAILS} error_log(json_encode($worker->status()['processes']));"],
}


@pytest.mark.parametrize("language", COUNTED)
def test_the_status_counts_runs(language: str, core: Devcore, launch: Launch) -> None:
    program = launch(*COUNTED[language])
    core.start("job0", then="failed")
    program.terminate()
    (process,) = json.loads(program.says("lastDurationMs"))
    assert (process["runs"], process["failures"]) == (1, 1) and process["lastDurationMs"] >= 50
