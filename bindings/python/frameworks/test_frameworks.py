"""Inside the real packages that applications use."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import urllib.request
from pathlib import Path

import pytest

from harness import ROOT, SHUT_DOWN, until
from harness.devcore import reserve_port
from harness.programs import Program
from harness.server import Server

BIN, EXAMPLES = Path(sys.executable).parent, ROOT / "bindings/python/examples"
APP = """
    import os
    from libsynapsys import Synapsys
    worker = Synapsys()
    @worker.endless
    def ticker(stop):
        while not stop.wait(0.1):
            print("tick")
    def application(_, respond):
        respond("200 OK", [])
        return [str(os.getpid()).encode()]
"""
RECYCLING = "--master --max-requests=2 --min-worker-lifetime=0 --worker-reload-mercy=3600"
UNSAFE_FORKS = "give uWSGI --py-call-uwsgi-fork-hooks"


@pytest.fixture
def port(stack):
    return stack.enter_context(reserve_port()).getsockname()[1]


@pytest.fixture
def serve(core, stack, tmp_path):
    def serve(*command, app=None, **settings):
        if app:
            (tmp_path / "app.py").write_text(textwrap.dedent(app))
        options = {"cwd": tmp_path, "prompt_reports": "on", **core.settings, **settings}
        return stack.enter_context(Program(list(map(str, command)), **options))

    return serve


def get(port, path="/"):
    def attempt():
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(f"http://127.0.0.1:{port}{path}", timeout=20).read() or b"empty"
        except OSError:
            return None

    return until(attempt, "an answer")


def ticks_until(core, server, number=signal.SIGTERM):
    core.start("ticker")
    assert until(lambda: core.messages("ticker"))[0] == "tick"
    server.process.send_signal(number)
    server.exit_code()
    assert core.process("ticker")["currentState"] == "idle"
    assert core.messages("ticker")[-1] == SHUT_DOWN


@pytest.mark.parametrize("first", ["", "import libsynapsys"])
def test_gevent(first, core, serve):
    app = f"""
    {first}
    import gevent.monkey; gevent.monkey.patch_all()
    {APP}
    gevent.spawn_later(0.5, print, "another greenlet", flush=True)
    worker.run_forever()
    """
    server = serve(sys.executable, "app.py", app=app)
    server.prints("another greenlet")
    ticks_until(core, server)


def test_under_gevent_starts_wait_for_core_together(serve, stack):
    app = """
    import gevent.monkey; gevent.monkey.patch_all()
    import libsynapsys
    worker = libsynapsys.Synapsys()
    for number in range(20):
        worker.register_progressive(lambda: print("ran"), name=f"once-{number}")
    worker.run_forever()
    """
    core = stack.enter_context(Server())
    serve(sys.executable, "app.py", app=app, **core.settings)
    until(lambda: all(core.messages(f"once-{number}") for number in range(20)))
    assert {entry["ackToken"] for entry in core.beats[1].body["processes"]} == {1}


@pytest.mark.parametrize("options", [[], ["--preload"], ["-k", "gevent"]])
def test_gunicorn(options, core, port, serve):
    configuration = ["-c", EXAMPLES / "gunicorn_conf.py", "-b", f"127.0.0.1:{port}", *options]
    server = serve(BIN / "gunicorn", *configuration, "app:application", app=APP)
    get(port)
    ticks_until(core, server)


@pytest.fixture
def uwsgi(port, serve):
    def uwsgi(options, before_start=""):
        options += f" --enable-threads --http-socket 127.0.0.1:{port} --module app"
        app = "\n".join([textwrap.dedent(APP), textwrap.dedent(before_start), "worker.start()"])
        return serve(BIN / "uwsgi", *options.split(), app=app)

    return uwsgi


def test_a_child_of_uwsgi_exits_at_once(port, uwsgi):
    uwsgi(RECYCLING)
    assert len({get(port) for _ in range(6)}) == 3


@pytest.mark.parametrize(
    "options", ["--master", "--processes=2", "--master --set py-call-uwsgi-fork-hooks=False"]
)
def test_uwsgi_forks_after_the_messages_of_the_start(options, port, uwsgi):
    slow_handler = """
    import logging, time
    class Slow(logging.StreamHandler):
        def emit(self, record):
            end = time.monotonic() + 0.1
            while time.monotonic() < end:
                pass
            super().emit(record)
    logging.basicConfig(level="INFO", handlers=[Slow()])
    """
    server = uwsgi(options, slow_handler)
    get(port)
    before_the_forks = server.stderr[: server.stderr.index("spawned uWSGI")]
    assert UNSAFE_FORKS in before_the_forks and "reports to" in before_the_forks


@pytest.mark.parametrize("option", ["--py-call-uwsgi-fork-hooks", "--lazy-apps"])
def test_uwsgi_forks_beside_a_busy_job_when_told_how(option, core, port, uwsgi):
    busy_job = """
    @worker.endless
    def busy(stop):
        while not stop.wait(0):
            pass
    """
    server = uwsgi(f"{RECYCLING} {option}", busy_job)
    core.start("busy")
    assert len({get(port) for _ in range(6)}) == 3
    assert not server.said(UNSAFE_FORKS)


def test_fastapi(core, port, serve):
    server = serve(BIN / "uvicorn", "--app-dir", EXAMPLES, "--port", port, "fastapi_app:app")
    get(port, "/health")
    ticks_until(core, server)


def test_django(core, port, serve, tmp_path):
    shutil.copy(EXAMPLES / "django_wsgi.py", tmp_path)
    (tmp_path / "settings.py").write_text("SECRET_KEY = 'k'")
    command = [BIN / "gunicorn", "-b", f"127.0.0.1:{port}", "django_wsgi"]
    ticks_until(core, serve(*command, DJANGO_SETTINGS_MODULE="settings"))


def test_celerys_stdout_proxy(core, serve):
    app = """
    import celery, libsynapsys
    celery.Celery().log.setup(loglevel="INFO", redirect_stdouts=True)
    worker = libsynapsys.Synapsys()
    worker.register_progressive(lambda: print("once"), name="job")
    worker.run_forever()
    """
    serve(sys.executable, "app.py", app=app)
    core.start("job", then="idle")
    assert core.messages("job") == ["WARNING celery.redirected: once"]


def test_loguru(core, serve):
    serve(sys.executable, EXAMPLES / "loguru_sink.py")
    core.start("report", then="idle")
    assert core.messages("report") == ["INFO page 3 of 3"]


def test_pyinstaller(core, serve, tmp_path):
    shutil.copy(EXAMPLES / "worker.py", tmp_path)
    env = os.environ | {"PYINSTALLER_CONFIG_DIR": str(tmp_path)}
    subprocess.run([BIN / "pyinstaller", "worker.py"], cwd=tmp_path, env=env, check=True)
    ticks_until(core, serve(tmp_path / "dist/worker/worker"))


@pytest.mark.parametrize(
    "command",
    [
        "gunicorn -w 2 -b {address} django_wsgi",
        "gunicorn -w 2 -b {address} --preload django_wsgi",
        "gunicorn -w 2 -b {address} --preload -c {examples}/gunicorn_conf.py app:application",
        "uvicorn --workers 2 --port {port} --app-dir {examples} fastapi_app:app",
        "django-admin runserver {address} --pythonpath .",
    ],
)
def test_siblings_make_one_worker(command, port, serve, stack, state_home, tmp_path):
    shutil.copy(EXAMPLES / "django_wsgi.py", tmp_path)
    # An app that starts its worker on import does so in the reloader and in its child.
    (tmp_path / "eager.py").write_text(textwrap.dedent(APP) + "worker.start()")
    (tmp_path / "urls.py").write_text("urlpatterns = []")
    apps = ["eager"] if "runserver" in command else []
    (tmp_path / "settings.py").write_text(
        f"SECRET_KEY, DEBUG, ROOT_URLCONF, INSTALLED_APPS = 'k', True, 'urls', {apps}"
    )
    program, *words = command.format(
        address=f"127.0.0.1:{port}", port=port, examples=EXAMPLES
    ).split()
    core = stack.enter_context(Server())
    settings = {"DJANGO_SETTINGS_MODULE": "settings"}
    serve(BIN / program, *words, app=APP, **settings | core.settings)
    get(port, "/health")
    starts = 1 if command.endswith("--preload django_wsgi") else 2
    until(lambda: core.beats and len(openers(state_home / "synapsys")) == starts, "every sibling")
    core.next_beats(3)
    assert len(core.connections) == 1


@pytest.mark.parametrize("server", ["gunicorn", "uwsgi"])
def test_a_sibling_resumes_the_job_of_one_that_is_killed(server, core, port, serve, uwsgi):
    job = """
    @worker.endless
    def where(stop):
        print("in", os.getpid()), stop.wait()
    """
    if server == "uwsgi":
        uwsgi("--master --processes=2 --lazy-apps", job)
    else:
        options = ["-c", EXAMPLES / "gunicorn_conf.py", "-b", f"127.0.0.1:{port}", "-w", 2]
        serve(BIN / "gunicorn", *options, "app:application", app=APP + job)

    def hosts():
        return [int(line[3:]) for line in core.messages("where") if line.startswith("in ")]

    core.start("where")
    os.kill(until(hosts)[0], signal.SIGKILL)
    until(lambda: len(set(hosts())) == 2, "the job to resume")
    core.stop("where")
    assert len(hosts()) == 2


def openers(folder):
    """The descriptors, in any process, of the lock in that folder."""
    found = []
    for descriptor in Path("/proc").glob("[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            found += [descriptor] * descriptor.readlink().match(f"{folder}/*.lock")
    return found
