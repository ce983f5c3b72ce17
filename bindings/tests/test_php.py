import os
import re
import signal
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import ROOT, SHUT_DOWN, TOKEN, environment, until
from harness.devcore import Devcore
from harness.docs import commands
from harness.programs import Program

PACKAGE = ROOT / "bindings/php"


@pytest.fixture
def script(launch):
    prelude = f"foreach (glob('{PACKAGE}/src/*.php') as $file) require $file;"
    return lambda code, **settings: launch(
        "php",
        "-r",
        f"{prelude} $worker = new Synapsys\\Worker(); {code}; $worker->runForever();",
        **settings,
    )


def test_composer_installs_it_and_the_example_runs(core, launch, shell, tmp_path):
    (install,) = commands("docs/php.md")
    offline = {"COMPOSER_HOME": tmp_path / "home", "COMPOSER_DISABLE_NETWORK": 1}
    (tmp_path / "composer.json").write_text('{"repositories": {"packagist.org": false}}')
    shell(install, environment(CHECKOUT=ROOT, COMPOSER_MIRROR_PATH_REPOS=1, **offline))
    program = launch("php", PACKAGE / "examples/worker.php")
    core.start("report", then="idle")
    core.start("ticker")
    program.terminate()
    assert core.messages("report")[-1] == "page 3 of 3"
    assert (core.messages("ticker")[-1], program.stdout.count("page")) == (SHUT_DOWN, 3)


@pytest.mark.parametrize(
    ("body", "state", "said"),
    [
        ("throw new LogicException('böse')", "failed", "LogicException: böse"),
        ("ini_set('memory_limit', '8M'); for (;;) $a[] = [rand()]", "failed", "Allowed memory"),
        ("eval('function strlen() {}')", "failed", "Cannot redeclare strlen"),
        ("exit(3)", "failed", "exited with 3"),
        ("posix_kill(getmypid(), SIGKILL)", "failed", "killed by signal 9"),
        ("pcntl_signal(15, SIG_DFL); posix_kill(getmypid(), 15)", "failed", "killed by signal 15"),
        ("ob_start(); echo 'buffered'", "idle", "buffered"),
        ("echo 'done'; exit", "idle", "done"),
        ("fwrite(STDERR, $run->name)", "idle", "^job$"),
        ("passthru('echo child')", "idle", "child"),
    ],
)
def test_how_a_job_ends(body, state, said, core, script):
    silence = "error_reporting(0)"
    program = script(f"$worker->progressive(' job ', function ($run) {{ {silence}; {body}; }})")
    core.start("job", then=state)
    until(lambda: re.search(said, "\n".join(core.messages("job"))), said)
    program.terminate()


def test_a_stop_ends_a_sleep_and_no_destructor_runs_in_the_child(core, script):
    program = script("""
        $connection = new class { function __destruct() { echo "closed\\n"; } };
        $worker->endless('job', function ($run) {
            $run->onStop(fn () => print("told\\n"));
            echo "waiting\\n";
            while (!$run->shouldStop()) sleep(1);
        })
    """)
    core.start("job")
    program.prints("waiting")
    core.stop("job")
    program.terminate()
    assert core.messages("job") == ["waiting", "told"]
    assert program.stdout.count("closed") == 1


def test_neither_a_deaf_job_nor_a_stuck_stdout_holds_up_commands(core, script):
    reader, writer = os.pipe()
    program = script(
        """
        $worker->endless('flood', function () { for (;;) echo str_repeat('x', 999), "\\n"; });
        $worker->endless('polite', fn ($run) => $run->waitStop())
        """,
        stdout=writer,
        shutdown_timeout="200ms",
    )
    core.start("flood")
    until(lambda: len(core.messages("flood")) >= 65)
    core.start("polite")
    core.stop("polite")
    program.terminate()
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_no_job_outlives_the_worker(ending, core, script):
    job = "function () { echo getmypid(), PHP_EOL; for (;;) sleep(9); }"
    program = script(f"$worker->endless('deaf', {job})", shutdown_timeout="200ms")
    core.start("deaf")
    program.prints("\n")
    getattr(program.process, ending)()

    def is_dead():
        try:
            return ") Z " in Path(f"/proc/{int(program.stdout)}/stat").read_text()
        except OSError:
            return True

    until(is_dead)


def test_settings_and_their_errors(script):
    program = script("""
        foreach ([['colour' => 1], ['host' => "a\\0b"]] as $settings) {
            try { new Synapsys\\Worker($settings); } catch (Throwable $e) { error_log($e); }
        }
        $worker = new Synapsys\\Worker(['worker-name' => 'named', 'capture-console' => false]);
        $worker->runForever(function () use ($worker) {
            $settings = $worker->status()['settings'];
            echo $settings['framework'], ' ', $settings['worker-name'];
            $worker->requestShutdown();
        });
        exit
    """)
    program.succeeds()
    assert program.said("colour") and program.said("null bytes")
    assert program.stdout == "php named"


def test_a_job_that_is_refused_is_not_kept(script: Callable[[str], Program]) -> None:
    program = script("""
        $worker->endless('taken', fn () => null);
        $job = fn () => null;
        $watched = WeakReference::create($job);
        try {
            $worker->endless('taken', $job);
        } catch (Synapsys\\WorkerException) {
            unset($job);
        }
        exit($watched->get() === null ? 0 : 1)
    """)
    program.succeeds()


def test_a_job_that_is_signalled_with_its_worker_is_cut_short(
    core: Devcore, script: Callable[[str], Program]
) -> None:
    """As by systemd, which signals every process of a service."""
    job = "function ($run) { echo getmypid(), PHP_EOL; $run->waitStop(); echo $run->stopReason(); }"
    program = script(f"$worker->progressive('job', {job})")
    core.start("job")
    program.prints("\n")
    child = int(program.stdout)
    program.process.send_signal(signal.SIGSTOP)
    os.kill(child, signal.SIGTERM)
    until(lambda: ") Z " in Path(f"/proc/{child}/stat").read_text())
    program.process.terminate()
    program.process.send_signal(signal.SIGCONT)
    program.succeeds()
    assert core.process("job")["currentState"] == "failed"
    assert "shutdown" in core.messages("job")


def test_the_cut_of_a_long_reason_leaves_no_part_of_the_token(
    core: Devcore, script: Callable[[str], Program]
) -> None:
    padding = 32768 - len("Exception: ") - len(TOKEN) + 1
    reason = f"str_repeat(PHP_EOL, {padding}) . getenv('SYNAPSYS_CORE_TOKEN')"
    program = script(f"$worker->progressive('job', fn () => throw new Exception({reason}))")
    core.start("job", then="failed")
    program.terminate()
    assert [line.strip() for line in core.messages("job")] == ["Exception:"]
