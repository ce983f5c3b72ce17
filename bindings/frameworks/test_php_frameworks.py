"""The recipes of docs/php-apps.md, in a Symfony and a Laravel application."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import ROOT, SHUT_DOWN, until
from harness.devcore import Devcore
from harness.postgres import Database
from harness.programs import Program

HERE = Path(__file__).parent
FAILURES = {
    "throw": "LogicException: no such customer",
    "exit": "exited with 3",
    "warn": "ErrorException: (Warning: )?fopen",
    "fatal": "Allowed memory size",
}


def connections(owner: str, text: str) -> list[str]:
    """The ids of the server's processes that the worker or a job said it talks to."""
    return re.findall(rf"{owner} has connection (\d+)", text)


class App:
    """A copy of an application, which logs to "stderr", a "buffer" before it, or a "file"."""

    def __init__(
        self,
        framework: str,
        folder: Path,
        core: Devcore,
        database: Database,
        launch: Callable[..., Program],
    ) -> None:
        self.framework, self.folder = framework, folder
        self.core, self.database, self._launch = core, database, launch
        shutil.copytree(HERE / framework, folder)
        shutil.copytree(HERE / "php_shared", folder, dirs_exist_ok=True)
        (folder / "bootstrap/cache").mkdir(parents=True)
        database.query("create table task as select 'wait' as action")

    def launch(self, log: str) -> Program:
        has_file = log in ("file", "masked")
        if self.framework == "symfony":
            # With -vv the console handler would print every line, unmasked.
            command = [self.folder / "bin/console.php", "app:worker", "-vv"]
            recipe = self.folder / "src/Command/WorkerCommand.php"
            log = f"{log},console" if has_file else log
        else:
            command = [self.folder / "artisan.php", "app:worker"]
            recipe = self.folder / "routes/console.php"
        if not has_file:
            # The manual says to leave this line out.
            recipe.write_text(re.sub(r".*EchoFormatter::attach.*\n", "", recipe.read_text()))
        package = ROOT / "bindings/php"
        return self._launch(
            "php", *command, LOG_STACK=log, DATABASE_URL=self.database.url, PACKAGE=package
        )

    def start(self, action: str, then: str = "running") -> None:
        self.database.query(f"update task set action = '{action}'")
        self.core.start("import", then=then)

    def log(self) -> str:
        return "\n".join(self.core.messages("import"))

    def shows(self, pattern: str, times: int = 1) -> None:
        until(lambda: len(re.findall(pattern, self.log())) >= times, f"{pattern!r} at Core")


@pytest.fixture(params=["symfony", "laravel"])
def app(
    request: pytest.FixtureRequest,
    tmp_path: Path,
    core: Devcore,
    postgres: Database,
    launch: Callable[..., Program],
) -> App:
    return App(request.param, tmp_path / "app", core, postgres, launch)


@pytest.mark.parametrize("log", ["stderr", "buffer", "file"])
def test_a_log_a_stop_a_failure_and_a_deployment(log: str, app: App, core: Devcore) -> None:
    old = app.launch(log)
    app.start("wait")
    app.shows("waiting")
    core.stop("import")
    app.shows("stopped by operator")
    assert len(connections("job", app.log())) == 1
    assert connections("worker", app.log()) == []

    app.start("throw", then="failed")
    app.shows(FAILURES["throw"])
    assert len(connections("job", app.log())) == 1

    app.start("wait")
    app.shows("waiting")
    runs = core.process("import")["executionIds"]
    old.terminate()
    assert "stopped by shutdown" in app.log()
    assert core.messages("import")[-1] == SHUT_DOWN

    new = app.launch(log)
    app.shows("waiting", times=2)
    core.settles("import", "running")
    assert core.process("import")["executionIds"] == runs
    new.terminate()
    assert len(set(connections("job", app.log()))) == 2
    if log == "file":
        assert len(connections("job", (app.folder / "app.log").read_text())) == 4


def test_however_a_job_fails_its_log_arrives_and_other_connections_live(app: App) -> None:
    worker = app.launch("buffer")
    jobs = []
    for action, reason in FAILURES.items():
        app.start(action, then="failed")
        app.shows(reason)
        (connection,) = connections("job", app.log())
        jobs.append(connection)
    app.start("wait")
    app.shows("waiting")
    worker.terminate()
    jobs += connections("job", app.log())
    before, after = connections("worker", worker.stderr)
    assert before == after
    assert len({before, *jobs}) == len(FAILURES) + 2


def test_a_job_that_called_a_command_still_gets_its_stop(app: App, core: Devcore) -> None:
    worker = app.launch("stderr")
    app.start("command")
    app.shows("waiting")
    core.stop("import")
    worker.terminate()
    assert "stopped by operator" in app.log()


def test_core_sees_nothing_that_the_log_hides(app: App, core: Devcore) -> None:
    worker = app.launch("masked")
    app.start("log", then="idle")
    worker.terminate()
    connection, *rest = core.messages("import")
    assert connections("job", connection) and rest == ["card ****"]
