import json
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
    jobs = ["good=echo a=b; printf c >&2", "bad=exit 3", "-e", "loop=sleep 600 & echo $!; wait"]
    daemon = launch(devcore, build("examples-c/shell_daemon.c"), *jobs, prompt_reports="on")
    devcore.start("good", then="idle")
    assert (devcore.messages("good", "info"), devcore.messages("good", "error")) == (["a=b"], ["c"])
    devcore.start("bad", then="failed")
    assert devcore.messages("bad") == ["exit status 3"]

    for stop in (lambda: devcore.stop("loop"), daemon.terminate):
        devcore.start("loop")
        grandchild = Path("/proc", until(lambda: devcore.messages("loop"))[0], "cwd")
        assert grandchild.exists()
        stop()
        assert devcore.process("loop")["currentState"] == "idle"
        until(lambda path=grandchild: not path.exists(), "the command's own child to end")


def test_the_shell_daemon_kills_what_ignores_its_shutdown(devcore, launch):
    job = "deaf=trap '' TERM; echo ready; sleep 600"
    daemon = launch(devcore, build("examples-c/shell_daemon.c"), job)
    devcore.start("deaf")
    until(lambda: devcore.messages("deaf"))
    daemon.terminate()
    assert devcore.messages("deaf", "error") == ["killed by signal 9"]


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
