"""The recipes of docs/ruby-apps.md, in the application of rails_app."""

import os
import re
import shutil
import signal
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import PATIENCE, ROOT, SHUT_DOWN, until
from harness.devcore import Devcore, reserve_port
from harness.postgres import Database
from harness.programs import Program

RESUMED = "[Synapsys] resumed after a restart of the worker"
PUMA = ["puma", "--bind", "tcp://127.0.0.1:{port}"]
RAILS_SERVER = ["bin/rails", "server", "--binding", "127.0.0.1", "--port", "{port}"]
RAKE = ["bin/rails", "synapsys"]


@dataclass
class Application:
    core: Devcore
    database: Database
    folder: Path
    port: int
    launch: Callable[..., Program]
    edition: int = 1
    letters: int = 0

    def run(self, command: list[str], **settings: object) -> Program:
        defaults = {
            "cwd": self.folder,
            "PWD": self.folder,
            "RAILS_ENV": "production",
            "DATABASE_URL": self.database.url,
            "RUBYLIB": ROOT / "bindings/ruby/lib",
        }
        words = [word.format(port=self.port) for word in command]
        return self.launch(*words, **defaults | settings)

    def get(self) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}/", timeout=PATIENCE) as response:
            return response.read().decode()

    def change_code(self) -> None:
        model = self.folder / "app/models/letter.rb"
        self.edition += 1
        changed = re.sub(r"edition \d+", f"edition {self.edition}", model.read_text())
        # A rename, so that a reload never sees half of the file.
        model.with_suffix(".new").write_text(changed)
        model.with_suffix(".new").replace(model)

    def logged(self, job: str, text: str) -> list[str]:
        return [line for line in self.core.messages(job) if text in line]

    def deliver(self) -> int:
        """Has the latest code deliver a letter, and returns the id of the process that did."""
        self.letters += 1
        self.database.query(f"insert into letters (text) values ('letter {self.letters}')")
        text = f"delivered letter {self.letters} in "
        (line,) = until(lambda: self.logged("outbox", text), text)
        assert line.startswith(f"edition {self.edition} ")
        return int(line.split()[-1])

    def resumes(self, times: int) -> None:
        until(lambda: len(self.logged("outbox", RESUMED)) == times, f"resume {times}")
        self.core.settles("outbox", "running")

    def check_log_stop_and_failure(self) -> None:
        self.core.start("outbox")
        self.deliver()
        self.core.stop("outbox")
        self.core.start("report", then="failed")
        until(lambda: self.logged("report", "ActiveRecord::RecordNotFound"), "the exception")
        assert self.logged("report", "letters wait") == ["0 letters wait"]
        assert self.logged("report", "app/models/letter.rb")


@pytest.fixture
def app(core, launch, postgres, tmp_path):
    postgres.query("create table letters (id serial primary key, text text)")
    folder = shutil.copytree(Path(__file__).with_name("rails_app"), tmp_path / "app")
    with reserve_port() as reservation:
        yield Application(core, postgres, folder, reservation.getsockname()[1], launch)


def worker_ids(program: Program) -> list[int]:
    return [int(id) for id in re.findall(r"made a worker in (\d+)", program.stdout)]


def test_in_single_mode_a_hot_restart_and_sigterm_are_shutdowns(app):
    puma = app.run(PUMA)
    app.check_log_stop_and_failure()
    app.core.start("outbox")
    # The fourth crash in a row would leave the job failed.
    for restart in range(1, 5):
        app.change_code()
        puma.process.send_signal(signal.SIGUSR2)
        app.resumes(restart)
        assert len(app.logged("outbox", SHUT_DOWN)) == restart
    assert app.deliver() == puma.process.pid
    assert app.get() == "edition 5 has 0"

    puma.process.terminate()
    assert puma.exit_code() == -signal.SIGTERM
    assert app.core.messages("outbox")[-1] == SHUT_DOWN
    app.run(PUMA)
    app.resumes(5)


@pytest.mark.parametrize(
    ("settings", "deploy"),
    [({"PRELOAD": 1}, signal.SIGUSR2), ({}, signal.SIGUSR1)],
    ids=["preloaded, with a hot restart", "not preloaded, with a phased restart"],
)
def test_in_a_cluster_one_of_pumas_workers_runs_the_jobs(settings, deploy, app):
    puma = app.run(PUMA, WEB_CONCURRENCY=2, **settings)
    app.check_log_stop_and_failure()
    until(lambda: len(worker_ids(puma)) == 2, "both workers")
    app.core.start("outbox")
    first = app.deliver()
    assert first in worker_ids(puma) and puma.process.pid not in worker_ids(puma)

    os.kill(first, signal.SIGKILL)
    app.resumes(1)
    assert app.deliver() in set(worker_ids(puma)) - {first}
    until(lambda: puma.stdout.count(") booted") == 3, "the killed worker's replacement")

    old = worker_ids(puma)
    app.change_code()
    puma.process.send_signal(deploy)
    until(lambda: puma.stdout.count(") booted") == 5, "the new workers")
    assert app.deliver() not in old
    shutdowns = len(app.logged("outbox", SHUT_DOWN))
    assert shutdowns >= 1

    puma.process.terminate()
    puma.exit_code()
    assert len(app.logged("outbox", SHUT_DOWN)) > shutdowns
    assert app.core.messages("outbox")[-1] == SHUT_DOWN


def test_a_rake_task_hands_over_to_the_next_version(app):
    old = app.run(RAKE)
    app.check_log_stop_and_failure()
    app.core.start("outbox")
    app.deliver()
    old.terminate()
    assert app.core.messages("outbox")[-1] == SHUT_DOWN

    app.change_code()
    new = app.run(RAKE)
    app.resumes(1)
    assert app.deliver() == new.process.pid


def test_in_development_code_reloads_while_eight_jobs_share_five_connections(app):
    server = app.run(RAILS_SERVER, RAILS_ENV="development")
    counters = [f"counter {number}" for number in range(7)]
    for job in [*counters, "outbox"]:
        app.core.command(job, "running")
    for job in counters:
        until(lambda job=job: app.logged(job, "counted"), f"{job} to get a connection")
    app.core.settles("outbox", "running")
    app.deliver()
    for edition in (2, 3):
        app.change_code()
        assert app.get() == f"edition {edition} has 0"
        app.deliver()
    assert {app.core.process(job)["currentState"] for job in counters} == {"running"}
    # The server also prints its log, by way of a second logger.
    assert server.stdout.count("delivered letter 1 ") == 1
    assert "a request" in server.stdout and not app.logged("outbox", "a request")


@pytest.mark.parametrize("settings", [{}, {"RAILS_LOG_TO_STDOUT": 1}], ids=["file", "stdout"])
def test_core_gets_what_the_applications_log_gets_from_the_jobs_thread(settings, app):
    rake = app.run(RAKE, **settings)
    app.core.start("log", then="idle")
    rake.terminate()
    lines = [
        "call 1 of a block",
        "[a] in a tagged block",
        "[b] from a tagged logger",
        "as it is",
        "an error",
    ]
    assert [line for line in app.core.messages("log") if "[Synapsys]" not in line] == lines
    assert app.core.messages("log", level="error") == ["an error"]
    file = app.folder / "log/production.log"
    local = rake.stdout.splitlines()[1:] + ([] if settings else file.read_text().splitlines())
    assert local == [*lines[:-1], "from another thread", lines[-1]]


def test_capture_log_keeps_a_formatters_masking_and_needs_a_logger(core, launch):
    code = """
        logger = Logger.new($stdout, formatter: proc { |*, text| text.sub(/\\d+/, 'XXX') })
        2.times { Synapsys.capture_log(logger) }
        worker = Synapsys::Worker.new
        worker.progressive('pay') { %w[card pin].each { logger.info "#{_1} 1234" } }
        worker.progressive('other') { Synapsys.capture_log(Object.new) }
        worker.run_forever
    """
    program = launch("ruby", "-I", ROOT / "bindings/ruby/lib", "-rlibsynapsys", "-e", code)
    core.start("pay", then="idle")
    core.start("other", then="failed")
    program.terminate()
    assert core.messages("pay")[-2:] == ["card XXX", "pin XXX"]
    assert any("a Logger is needed" in line for line in core.messages("other"))
