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
    def uwsgi(options, before_start="", after_start="", **settings):
        options += f" --enable-threads --http-socket 127.0.0.1:{port} --module app"
        app = "\n".join(map(textwrap.dedent, [APP, before_start, "worker.start()", after_start]))
        return serve(BIN / "uwsgi", *options.split(), app=app, **settings)

    return uwsgi


def test_a_child_of_uwsgi_exits_at_once(port, uwsgi):
    uwsgi(RECYCLING)
    assert len({get(port) for _ in range(6)}) == 3


@pytest.mark.parametrize(
    "options", ["--master", "--processes=2", "--master --set py-call-uwsgi-fork-hooks=False"]
)
def test_under_uwsgi_the_start_follows_the_fork(options, core, uwsgi):
    after_start = """
    import threading, uwsgi
    print("loaded", worker.is_started, threading.active_count(), flush=True)
    worker.register_progressive(lambda: print(uwsgi.worker_id() > 0), name="where")
    """
    server = uwsgi(options, after_start=after_start)
    core.start("where", then="idle")
    assert core.messages("where") == ["True"] and server.said("loaded False 1")


def test_uwsgi_recycles_its_children_beside_a_busy_job_which_resumes(core, port, uwsgi):
    busy_job = """
    @worker.endless
    def busy(stop):
        print("in", os.getpid())
        while not stop.wait(0):
            pass
    """
    uwsgi(RECYCLING, busy_job)
    core.start("busy")
    children = [get(port).decode() for _ in range(5)]
    assert len(set(children)) == 3
    until(lambda: f"in {children[-1]}" in core.messages("busy"))


@pytest.mark.parametrize("when", ["before_start", "after_start"])
@pytest.mark.parametrize(
    "hook",
    [
        "import uwsgi; uwsgi.post_fork_hook = hook",
        "import uwsgidecorators; uwsgidecorators.postfork(hook)",
        "import uwsgi; old = getattr(uwsgi, 'post_fork_hook', int)\n"
        "uwsgi.post_fork_hook = lambda: (old(), hook(), 1 / 0)",
    ],
)
def test_the_applications_own_uwsgi_hook_runs_first(when, hook, core, uwsgi):
    code = (
        "calls = []\n"
        "def hook(): calls.append(worker.is_started)\n"
        "worker.register_progressive(lambda: print(calls), name='calls')\n"
    )
    uwsgi("--master", **{when: code + hook})
    core.start("calls", then="idle")
    assert core.messages("calls") == ["[False]"]


@pytest.mark.parametrize(
    ("state_dir", "then", "started"), [("", "", "12"), ("off", "", "1"), ("", "worker.stop()", "")]
)
def test_which_children_of_uwsgi_start(state_dir, then, started, uwsgi):
    after_start = f"""
    import uwsgi
    start = vars(uwsgi)["post_fork_hook"]
    def tell():
        start()
        os.write(2, f"child {{uwsgi.worker_id()}} {{worker.is_started}}\\n".encode())
    vars(uwsgi)["post_fork_hook"] = tell
    {then}
    """
    server = uwsgi("--master --processes=2 --mule", after_start=after_start, state_dir=state_dir)
    for child in "012":
        until(lambda child=child: server.said(f"child {child} {child in started}"))


def test_under_uwsgi_a_missing_setting_is_raised_and_a_later_failure_logged(core, port, uwsgi):
    server = uwsgi("--master --need-app", core_url="")
    assert server.exit_code() != 0 and server.said("SynapsysConfigError")
    core.kill()
    server = uwsgi("--master", fail_fast="yes")
    get(port)
    assert server.said(core.url)


@pytest.mark.parametrize("option", ["--py-call-uwsgi-fork-hooks", "--lazy-apps"])
def test_uwsgi_forks_beside_a_busy_job_when_told_how(option, core, port, uwsgi):
    busy_job = """
    @worker.endless
    def busy(stop):
        while not stop.wait(0):
            pass
    """
    uwsgi(f"{RECYCLING} {option}", busy_job)
    core.start("busy")
    assert len({get(port) for _ in range(6)}) == 3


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
