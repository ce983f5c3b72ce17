"""What every binding does by default: when a job begins, and how a shutdown ends it."""

import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import ROOT, TOKEN, until
from harness.devcore import Devcore
from harness.programs import Program
from harness.server import Exchange, Server, always, order

CUT_SHORT = "cut short by the worker's shutdown"
Launch = Callable[..., Program]


def ruby(body: str, count: int = 1) -> list[str | Path]:
    """A program with progressive jobs named job0, job1 and so on."""
    code = f"""
        require 'libsynapsys'
        $stdout.sync = true
        worker = Synapsys::Worker.new
        {count}.times {{ |n| worker.progressive("job#{{n}}") {{ |run| puts 'began'; {body} }} }}
        worker.start
        puts 'ready'
        worker.run_forever
    """
    return ["ruby", "-w", "-I", ROOT / "bindings/ruby/lib", "-e", code]


def php(body: str, count: int = 1) -> list[str | Path]:
    """The same in PHP."""
    code = f"""
        foreach (glob('{ROOT}/bindings/php/src/*.php') as $file) require $file;
        $worker = new Synapsys\\Worker();
        for ($n = 0; $n < {count}; $n++) {{
            $worker->progressive("job$n", function ($run) {{ echo "began\\n"; {body}; }});
        }}
        $worker->runForever(fn () => print("ready\\n"));
    """
    return ["php", "-r", code]


LUA = ["luajit", ROOT / "bindings/lua/worker.lua", ROOT / "include/synapsys_ffi.h"]
# Each has the command, its progressive jobs, and what one prints first.
WORKERS = {
    "ruby": (ruby(""), ["job0"], "began"),
    "php": (php(""), ["job0"], "began"),
    "lua": (LUA, ["report"], "page 1"),
}


@pytest.fixture
def server() -> Iterator[Server]:
    with Server() as server:
        yield server


def acknowledged(exchange: Exchange) -> int:
    return sum(entry["ackToken"] == 1 for entry in exchange.beat.body["processes"])


@pytest.mark.parametrize("state_dir", ["", "off"])
@pytest.mark.parametrize("language", WORKERS)
def test_a_job_begins_once_core_has_answered(
    language: str, state_dir: str, server: Server, launch: Launch
) -> None:
    command, (name,), first_line = WORKERS[language]
    launched, printed = threading.Event(), []

    def answer(exchange: Exchange) -> None:
        if acknowledged(exchange) and not printed:
            launched.wait()
            # This is time for a job that wrongly began to show it, and well under the 1 s limit.
            time.sleep(0.3)
            printed.append(program.stdout)
        always(order(name, "running", 1))(exchange)

    server.answer = answer
    program = launch(*command, **server.settings, state_dir=state_dir, heartbeat_interval="60s")
    launched.set()
    program.prints(first_line)
    assert printed and first_line not in printed[0]


@pytest.mark.parametrize("language", WORKERS)
def test_a_shutdown_drops_no_start_that_waits_to_begin(
    language: str, server: Server, launch: Launch
) -> None:
    command, (name,), first_line = WORKERS[language]
    heard, signalled = threading.Event(), threading.Event()

    def answer(exchange: Exchange) -> None:
        if acknowledged(exchange):
            heard.set()
            signalled.wait(30)
        always(order(name, "running", 1))(exchange)

    server.answer = answer
    program = launch(*command, **server.settings)
    until(heard.is_set)
    program.process.terminate()
    signalled.set()
    program.succeeds()
    state = server.beats[-1].entry(name)["currentState"]
    assert state == "failed" or (state == "idle" and first_line in program.stdout)


@pytest.mark.parametrize(("script", "count"), [(ruby, 500), (php, 40)])
def test_the_starts_of_one_reply_share_one_beat(
    script: Callable[[str, int], list[str | Path]], count: int, server: Server, launch: Launch
) -> None:
    counts = []

    def answer(exchange: Exchange) -> None:
        counts.append(acknowledged(exchange))
        always(*(order(f"job{n}", "running", 1) for n in range(count)))(exchange)

    server.answer = answer
    settings = {"heartbeat_interval": "60s", "prompt_reports": "off"}
    program = launch(*script("", count), **server.settings, **settings)
    until(lambda: program.stdout.count("began") == count)
    # On a busy machine, starts that miss the beat get another, up to five in all.
    assert counts[-1] == count and len(counts) <= 1 + 5


# A job that is to learn nothing of the stop ends when the test makes the file `go`.
RUBY_WAIT = "sleep 0.01 until File.exist?('go')"
PHP_WAIT = "while (!file_exists('go')) usleep(10000)"
PHP_DEATH = "pcntl_signal(SIGTERM, SIG_DFL); echo 'set', PHP_EOL; sleep(60)"
GIVING_UP = {
    "ruby poll": ruby("puts 'set'; sleep 0.01 until run.stop?"),
    "ruby wait": ruby("puts 'set'; run.wait_stop"),
    "ruby reason": ruby("puts 'set'; sleep 0.01 until run.stop_reason"),
    "ruby hook": ruby("queue = Queue.new; run.on_stop { queue << 1 }; puts 'set'; queue.pop"),
    "php poll": php("echo 'set', PHP_EOL; while (!$run->shouldStop()) usleep(10000)"),
    "php wait": php("echo 'set', PHP_EOL; $run->waitStop()"),
    "php reason": php("echo 'set', PHP_EOL; while (!$run->stopReason()) usleep(10000)"),
    "php exit": php("echo 'set', PHP_EOL; $run->waitStop(); exit"),
    "php hook": php(f"$run->onStop(fn () => touch('go')); echo 'set', PHP_EOL; {PHP_WAIT}"),
    "php death": php(PHP_DEATH),
}


@pytest.mark.parametrize("stopper", ["shutdown", "operator"])
@pytest.mark.parametrize("way", GIVING_UP)
def test_a_job_that_gives_up_has_failed_only_in_a_shutdown(
    way: str, stopper: str, core: Devcore, launch: Launch
) -> None:
    program = launch(*GIVING_UP[way])
    core.start("job0")
    program.prints("set")
    if stopper == "operator":
        core.stop("job0")
    program.terminate()
    is_cut_short = stopper == "shutdown"
    assert core.process("job0")["currentState"] == ("failed" if is_cut_short else "idle")
    assert (CUT_SHORT in "".join(core.messages("job0")[-1:])) == is_cut_short


def test_the_lua_report_is_cut_short(core: Devcore, launch: Launch) -> None:
    program = launch(*LUA, PAGES="1e12", capture_console="off")
    core.start("report")
    program.terminate()
    assert core.process("report")["currentState"] == "failed"


@pytest.mark.parametrize(
    "command",
    [
        ruby(f"run.stop?; run.stop_reason; run.wait_stop(0); puts 'set'; {RUBY_WAIT}"),
        php(f"$run->stopReason(); $run->waitStop(0); echo 'set', PHP_EOL; {PHP_WAIT}"),
    ],
    ids=["ruby", "php"],
)
def test_a_job_that_never_learns_of_a_shutdown_is_idle(
    command: list[str | Path], core: Devcore, launch: Launch, tmp_path: Path
) -> None:
    program = launch(*command)
    core.start("job0")
    program.prints("set")
    program.process.terminate()
    core.settles("job0", "stopping")
    (tmp_path / "go").touch()
    program.succeeds()
    assert core.process("job0")["currentState"] == "idle"


@pytest.mark.parametrize("command", [ruby(""), php("")], ids=["ruby", "php"])
def test_a_sibling_starts_stands_by_and_takes_over(
    command: list[str | Path], core: Devcore, launch: Launch
) -> None:
    first = launch(*command)
    core.start("job0", then="idle")
    second, third = launch(*command), launch(*command)
    second.prints("ready")
    third.prints("ready")
    core.start("job0", then="idle")
    third.terminate()
    first.terminate()
    core.start("job0", then="idle")
    assert [it.stdout.count("began") for it in (first, second, third)] == [2, 1, 0]


@pytest.mark.parametrize(
    "command",
    [
        ruby(
            "token = ENV.fetch('SYNAPSYS_CORE_TOKEN'); token.each_char { run.out << _1 };"
            "run.out.puts; system('printenv SYNAPSYS_CORE_TOKEN', out: run.out); raise token"
        ),
        php(
            "$token = getenv('SYNAPSYS_CORE_TOKEN'); echo $token, PHP_EOL;"
            "passthru('printenv SYNAPSYS_CORE_TOKEN >&2'); throw new Exception($token)"
        ),
    ],
    ids=["ruby", "php"],
)
def test_the_token_is_masked_for_core_alone(
    command: list[str | Path], core: Devcore, launch: Launch
) -> None:
    program = launch(*command)
    core.start("job0", then="failed")
    program.terminate()
    sent = "\n".join(core.messages("job0"))
    assert sent.count("[redacted]") == 3 and TOKEN not in sent
    assert TOKEN in program.stdout
