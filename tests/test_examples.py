import json
import signal
import subprocess
from pathlib import Path

from harness import ROOT, environment, until
from harness.devcore import BINARY
from harness.programs import build


def test_the_demo_plays_the_worker_example_through():
    command = [ROOT / "tools/demo.sh", BINARY, build("examples-c/worker.c")]
    env = environment(enabled="false")
    # Capturing to the end also proves that nothing is left holding the pipes.
    demo = subprocess.run(command, env=env, capture_output=True, text=True)
    assert demo.returncode == 0, demo.stderr
    for expected in ["running", "stdout page 3 of 3", "stdout tick 1", "shut down cleanly"]:
        assert expected in demo.stdout


def test_the_worker_example_explains_a_missing_setting(server, launch):
    worker = launch(server, build("examples-c/worker.c"), core_url="")
    assert worker.exit_code() == 2
    assert worker.stderr == "[Synapsys] core-url (SYNAPSYS_CORE_URL) is required\n"


def test_the_shell_daemon(devcore, launch):
    script = "env | grep ^SYNAPSYS_; trap '' TERM; sleep 600 & echo $! >&2; wait"
    daemon = launch(devcore, build("examples-c/shell_daemon.c"), script, prompt_reports="on")
    for stop, state in [(lambda: devcore.stop("script"), "idle"), (daemon.terminate, "failed")]:
        devcore.start("script")
        grandchild = Path("/proc", until(lambda: devcore.messages("script"))[0], "cwd")
        assert grandchild.exists()
        stop()
        assert devcore.process("script")["currentState"] == state
        until(lambda path=grandchild: not path.exists(), "the script's own child to end")


def test_the_async_rust_example(devcore, launch):
    subprocess.run(["cargo", "build", "--locked", "--example", "tasks"], cwd=ROOT, check=True)
    worker = launch(devcore, ROOT / "target/debug/examples/tasks", prompt_reports="on")
    devcore.start("ticker")
    assert until(lambda: devcore.messages("ticker"))[0] == "tick"
    devcore.start("quit", then="idle")
    worker.succeeds()
    assert devcore.process("ticker")["currentState"] == "idle"


def test_the_recipes(devcore, launch):
    worker = launch(devcore, build("examples-c/recipes.c"))
    devcore.start("poll")
    devcore.start("block")
    assert until(lambda: devcore.messages("poll")) == ["hello"]
    devcore.start("export", then="idle")
    worker.succeeds()
    status = json.loads(worker.stdout.splitlines()[-1])
    assert [process["currentState"] for process in status["processes"]] == ["idle"] * 3
    assert worker.stderr.startswith("-- [Synapsys] worker")


def test_the_existing_program(devcore, launch):
    program = build("examples-c/existing.c")
    launch(devcore, program, "test").succeeds()
    worker = launch(devcore, "sh", "-c", 'ulimit -c 0; exec "$0"', program)
    devcore.start("thumbnails")
    assert until(lambda: devcore.messages("thumbnails"))[0] == "resized 3 images"
    devcore.start("faulty", then="failed")
    assert worker.exit_code() == -signal.SIGABRT
    assertion, reason = devcore.messages("faulty")
    assert "unused != NULL" in assertion and reason == "aborted"
    assert devcore.messages("thumbnails")[-1] == "aborted"


def test_the_existing_program_reports_an_exit_and_not_a_shutdown(devcore, launch):
    program = build("examples-c/existing.c")
    worker = launch(devcore, program)
    devcore.start("thumbnails")
    worker.terminate()
    assert devcore.process("thumbnails")["currentState"] == "idle"
    worker = launch(devcore, program, state_dir="off", LSAN_OPTIONS="detect_leaks=0")
    devcore.start("exits", then="failed")
    assert worker.exit_code() == 3
    assert devcore.messages("exits") == ["cannot open the input", "exit was called"]
