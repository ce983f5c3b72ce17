"""The command's control socket, `status`, `stop` and `try`, and the signals that end it."""

import fcntl
import json
import os
import re
import signal
import socket
import stat
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import PATIENCE, environment, until
from harness.command import COMMAND, is_alive, noted, synapsys, write_jobs

SLEEPER = {"type": "endless", "command": "echo $$; exec sleep 600"}
CAREFUL = "trap 'sleep 0.5; echo saved; exit 3' TERM; (echo $$; exec sleep 600) & wait"
STUBBORN = "trap '' TERM; echo $$; exec sleep 600"
AS_PID_1 = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
STOP_LINE = "[Synapsys] stopped with `synapsys stop`"
STATUS = b'{"request":"status"}\n'


class Control:
    """A file with `[control]`, and the commands that serve it or ask it."""

    def __init__(self, folder, start):
        self.folder, self._start = folder, start
        self.socket, self.file = folder / "s", folder / "synapsys.toml"

    def write(self, jobs, socket="s"):
        text = write_jobs(self.folder, jobs).read_text()
        self.file.write_text(f'{text}[control]\nsocket = "{socket}"\n')

    def start(self, wrapper=(), **options):
        return self._start(*wrapper, *COMMAND, "run", self.file, prompt_reports="on", **options)

    def serve(self, jobs, **options):
        self.write(jobs)
        daemon = self.start(**options)
        until(lambda: self.pid() == daemon.process.pid)
        return daemon

    def ask(self, *arguments):
        return synapsys(*arguments, self.file)

    def status(self):
        return json.loads(self.ask("status", "--json").stdout or "{}")

    def pid(self):
        return self.status().get("pid")

    def job(self, name):
        return next(it for it in self.status()["processes"] if it["name"] == name)

    def stop(self, name):
        done = self.ask("stop", name)
        assert done.returncode == 0, done.stderr
        return done.stdout.removeprefix(f'job "{name}" ').strip()

    def connect(self):
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(PATIENCE)
        client.connect(str(self.socket))
        return client


@pytest.fixture
def control(devcore, launch, tmp_path):
    return Control(tmp_path, lambda *command, **options: launch(devcore, *command, **options))


@pytest.fixture
def spawn(stack):
    def spawn(*command, **settings):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(command, env=environment(**settings), text=True, **pipes)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    return spawn


def answer_to(client):
    with client.makefile("rb") as reader:
        return json.loads(reader.readline())


def signal_until_it_ends(process):
    def has_ended():
        process.terminate()
        return process.poll() is not None

    until(has_ended)


def test_status_with_and_without_core(control, devcore):
    control.serve({"loop": SLEEPER, "bad": {"command": "exit 7"}, "a\x1b[2J": SLEEPER})
    devcore.start("loop"), devcore.start("bad", then="failed")
    pid, shown = noted(devcore, "loop"), control.ask("status", "--ready")
    assert shown.returncode == 0 and "\x1b" not in shown.stdout and "Core answers" in shown.stdout
    assert re.search(rf"^loop +running +{pid} +.*seconds? +1 +-$", shown.stdout, re.M)
    assert re.search(r"^bad +failed +- +- +- +failed: exit status 7$", shown.stdout, re.M)
    devcore.kill()
    until(lambda: control.ask("status", "--ready").returncode == 3)
    shown = control.ask("status")
    assert shown.returncode == 0 and "Core does not answer" in shown.stdout
    devcore.up()


def test_a_command_that_is_suspended_or_gone_is_not_healthy(control):
    daemon = control.serve({"a": SLEEPER})
    daemon.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        for done in pool.map(lambda it: control.ask(*it), [["status"], ["stop", "a"]]):
            assert done.returncode == 1 and "stuck or suspended" in done.stderr
    daemon.process.send_signal(signal.SIGCONT)
    assert control.ask("status").returncode == 0
    daemon.terminate()
    done = control.ask("status")
    assert done.returncode == 1 and "no command is running" in done.stderr
    assert not list(control.folder.glob("s.*")) and not control.socket.exists()


def test_a_stuck_heartbeat_is_not_healthy(control, spawn):
    """No input makes the real heartbeat stick, so this is the client's half."""
    daemon = control.serve({"a": SLEEPER})
    status = control.status() | {"healthy": False}
    daemon.terminate()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(control.socket)), listener.listen(), listener.settimeout(PATIENCE)
        asker = spawn(*COMMAND, "status", control.file)
        with listener.accept()[0] as peer:
            peer.sendall(json.dumps({"answer": "status", "status": status}).encode() + b"\n")
            assert asker.wait(PATIENCE) == 1 and "is stuck" in asker.stdout.read()


def test_a_standby_is_ready_and_stops_nothing(control, devcore, serve, tmp_path):
    serve({"a": SLEEPER}, state_dir=tmp_path / "state")
    devcore.start("a")
    control.serve({"a": SLEEPER}, state_dir=tmp_path / "state")
    shown, stop = control.ask("status", "--ready"), control.ask("stop", "a")
    assert shown.returncode == 0 and "is a standby" in shown.stdout
    assert stop.returncode == 1 and "standby" in stop.stderr and is_alive(noted(devcore, "a"))


def test_stop_needs_no_core_and_nothing_comes_back(control, devcore, tmp_path):
    jobs = {
        "careful": {"type": "endless", "command": CAREFUL, "restart": True},
        "stubborn": {"command": STUBBORN, "stop-grace": "200ms"},
        "pausing": {"type": "endless", "command": "exit 1", "restart": "always"},
        "kept": SLEEPER,
    }
    daemon = control.serve(jobs, state_dir=tmp_path / "state")
    for name in jobs:
        devcore.command(name, "running")
    for name in jobs:
        devcore.settles(name, "running")
    pid, _ = noted(devcore, "careful"), noted(devcore, "stubborn")
    devcore.kill()
    assert control.stop("careful") == "has stopped" and not is_alive(pid)
    assert control.stop("stubborn").startswith("has ended as failed: killed by SIGKILL")
    assert control.stop("pausing") == "has stopped"
    assert control.stop("careful") == "is not running"
    for name in ["carful", "\x1b" * 5000]:
        unknown = control.ask("stop", name)
        assert unknown.returncode == 2 and "careful" in unknown.stderr
        assert "\x1b" not in unknown.stderr
    daemon.terminate()

    # With Core still down, the resume of "kept" waits.
    daemon = control.serve(jobs, state_dir=tmp_path / "state")
    assert control.stop("careful") == control.stop("pausing") == "is not running"
    assert [it["name"] for it in control.status()["processes"] if it["resumeDue"]] == ["kept"]
    assert re.search(r"^kept +waiting to resume ", control.ask("status").stdout, re.M)
    assert control.stop("kept") == "is not running, and will not resume"
    assert re.search(r"^kept +idle ", control.ask("status").stdout, re.M)
    daemon.terminate()
    control.serve(jobs, state_dir=tmp_path / "state")
    assert control.stop("kept") == "is not running"
    devcore.up()


def test_a_stop_during_a_shutdown_cancels_the_resume(control, devcore, tmp_path):
    jobs = {"a": {"type": "endless", "command": STUBBORN, "stop-grace": "2s"}, "b": SLEEPER}
    daemon = control.serve(jobs, state_dir=tmp_path / "state")
    devcore.start("a"), devcore.start("b"), noted(devcore, "a")
    daemon.process.terminate()
    until(lambda: control.job("a")["currentState"] == "stopping")
    assert control.stop("a").startswith("has ended as failed")
    daemon.succeeds()
    control.serve(jobs, state_dir=tmp_path / "state")
    devcore.settles("b", "running")
    assert control.job("a")["runs"] == 0


def test_a_stop_of_a_start_that_waits_outlasts_its_client(control, devcore, tmp_path):
    control.serve({"a": {"command": "touch ran; sleep 600"}}, state_dir=tmp_path / "state")
    with until(lambda: list(tmp_path.glob("state/**/*.jobs")))[0].open() as earlier_guard:
        fcntl.flock(earlier_guard, fcntl.LOCK_EX)
        devcore.command("a", "running")
        until(lambda: control.job("a")["startOffered"])
        with control.connect() as client:
            client.sendall(b'{"request":"stop","job":"a"}\n')
        control.status()
    devcore.settles("a", "failed")
    assert devcore.messages("a") == [STOP_LINE, "stopped before it was launched"]
    assert not (tmp_path / "ran").exists()


def test_bad_clients_delay_nobody(control, stack):
    control.serve({f"{number:0200}": SLEEPER for number in range(1000)})
    for junk in [b"\n", b"\xff\x00\n", b"GET / HTTP/1.1\r\n\r\n", b"x" * 10_000]:
        with control.connect() as client:
            client.sendall(junk)
            assert answer_to(client)["answer"] == "refused"
    never_reads, hangs = (stack.enter_context(control.connect()) for _ in range(2))
    never_reads.sendall(STATUS), hangs.sendall(STATUS[:5])
    assert len(control.status()["processes"]) == 1000
    silent = [stack.enter_context(control.connect()) for _ in range(300)]
    assert control.ask("status").returncode == 0
    assert silent[0].recv(1) == hangs.recv(1) == b""


def test_a_hundred_clients_at_once(control, stack):
    control.serve({"a": SLEEPER})
    clients = [stack.enter_context(control.connect()) for _ in range(100)]
    for part in [STATUS[:5], STATUS[5:]]:
        for client in clients:
            client.sendall(part)
    assert all(answer_to(client)["status"]["healthy"] for client in clients)


def test_clients_that_wait_for_a_stop_are_bounded(control, devcore, stack):
    control.serve({"a": {"command": STUBBORN, "stop-grace": "1h"}})
    devcore.start("a")
    pid = noted(devcore, "a")
    clients = [stack.enter_context(control.connect()) for _ in range(192)]
    for client in clients:
        client.sendall(b'{"request":"stop","job":"a"}\n')
    refused = control.ask("stop", "a")
    assert refused.returncode == 1 and "clients are waiting" in refused.stderr
    assert control.job("a")["currentState"] == "stopping"
    os.kill(pid, signal.SIGKILL)
    assert all(answer_to(client)["answer"] == "ended" for client in clients)


def test_a_stop_is_noted_once_on_a_line_of_its_own(control, devcore):
    control.serve({"a": {"command": f"printf part; exec >&2; {CAREFUL}"}})
    devcore.start("a")
    pid = noted(devcore, "a")
    control.stop("a"), devcore.settles("a", "idle")
    assert sorted(devcore.messages("a")) == sorted(["part", str(pid), STOP_LINE, "saved"])


def test_status_shows_a_wait_for_a_relaunch(control, devcore):
    control.serve({"a": {"type": "endless", "command": "exit 7", "restart": "always"}})
    devcore.start("a")
    relaunch = until(lambda: control.job("a")["relaunch"])
    assert relaunch["reason"] == "exit status 7" and relaunch["dueInMs"] <= 60_000
    assert control.job("a")["currentState"] == "running"
    row = r"^a +waiting to relaunch +- .* exit status 7; next launch in .*seconds?$"
    until(lambda: re.search(row, control.ask("status").stdout, re.M))


def test_a_syntax_error_elsewhere_hides_no_command(control):
    control.serve({"a": SLEEPER})
    control.file.write_text(control.file.read_text() + "oops\n")
    assert control.ask("status").returncode == 0 and control.stop("a") == "is not running"


def test_a_reload_marks_removed_jobs_and_warns_of_changed_ones(control, devcore):
    missing = {"command": ["./nothing"]}
    daemon = control.serve({"gone": SLEEPER, "old": missing, "user": SLEEPER})
    devcore.start("gone")
    control.write({"new": missing, "old": missing, "user": SLEEPER | {"user": "no-such-user"}})
    daemon.process.send_signal(signal.SIGHUP)
    assert "is unknown" in daemon.says('job "user" would fail')
    assert "is not found" in daemon.says('job "new" would fail') and not daemon.said('job "old"')
    assert re.search(r"^gone +running \(removed\) +\d+", control.ask("status").stdout, re.M)


def test_a_reload_follows_a_change_of_control(control):
    daemon = control.serve({"a": SLEEPER})
    control.write({"a": SLEEPER}, socket="missing/s")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.says("folder does not exist")
    assert control.socket.exists()
    write_jobs(control.folder, {"a": SLEEPER})
    daemon.process.send_signal(signal.SIGHUP)
    until(lambda: not control.socket.exists())
    control.write({"a": SLEEPER}, socket="t")
    daemon.process.send_signal(signal.SIGHUP)
    until(lambda: control.pid() == daemon.process.pid)


def test_the_socket_follows_a_moved_link_and_the_record_stays(devcore, launch, tmp_path):
    def answers():
        return synapsys("status", current / "synapsys.toml").returncode == 0

    current = tmp_path / "current"
    for release, junk in [("1", ""), ("2", ""), ("3", "oops")]:
        (tmp_path / release).mkdir()
        file = write_jobs(tmp_path / release, {"a": SLEEPER}, **{"state-dir": "state"})
        file.write_text(f'{file.read_text()}[control]\nsocket = "s"\n{junk}')
    current.symlink_to("1")
    daemon = launch(devcore, *COMMAND, "run", cwd=current, PWD=current, state_dir="")
    until(answers)
    for release in ["2", "3"]:
        current.unlink(), current.symlink_to(release)
        daemon.process.send_signal(signal.SIGHUP)
        until(answers)
        assert list(tmp_path.glob("?/s")) == [tmp_path / release / "s"]
    devcore.start("a")
    daemon.terminate()
    assert list(tmp_path.glob("?/state")) == [tmp_path / "1/state"]
    assert not list(tmp_path.glob("?/s"))
    assert '"a"' in next(tmp_path.glob("1/state/*.record")).read_text()
    assert not daemon.said("needs a restart")


@pytest.mark.parametrize("umask", ["000", "277"])
def test_the_socket_is_its_owners_alone(umask, control):
    control.serve({"a": SLEEPER}, wrapper=["sh", "-c", f'umask {umask}; exec "$@"', "sh"])
    assert stat.S_IMODE(control.socket.stat().st_mode) == 0o600
    # Only root can be another user. The client starts in the folder, so its parents do not count.
    if os.getuid() == 0:
        control.socket.chmod(0o666), control.folder.chmod(0o755)
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.chdir(control.folder), os.setuid(65534)
                client = socket.socket(socket.AF_UNIX)
                client.connect("s")
                os.write(writer, client.recv(1000))
            finally:
                os._exit(0)
        os.close(writer), os.waitpid(child, 0)
        with open(reader) as answer:
            assert "another user" in answer.read()


def test_a_path_that_cannot_be_a_socket(control, tmp_path):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "link").symlink_to("notes")
    (tmp_path / "folder").mkdir()
    errors = {"x" * 120: "too long", "missing/s": "folder does not exist"}
    for path, why in (errors | dict.fromkeys(["notes", "link", "folder"], "not a socket")).items():
        control.write({"a": SLEEPER}, socket=path)
        daemon = control.start()
        assert daemon.exit_code() == 2 and why in daemon.stderr
        assert re.search(f"FAIL +control socket: .*{why}", control.ask("check").stdout)
    assert (tmp_path / "link").read_text() == "mine"
    write_jobs(tmp_path, {})
    done = control.ask("status")
    assert done.returncode == 2 and "[control]" in done.stderr


def test_one_command_at_a_time_has_the_socket(control):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(control.socket))
    control.write({"a": SLEEPER})
    started = [control.start(worker_name=f"w{number}") for number in range(4)]
    daemons = {it.process.pid: it for it in started}
    until(lambda: sum(bool(it.said("is in use")) for it in started) == 3)
    for number in [signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGTERM]:
        owner = until(lambda: daemons.pop(control.pid(), None))
        owner.process.send_signal(number)
        owner.exit_code()
    assert not control.socket.exists()


def test_a_listener_and_a_command_that_waits_for_it_never_wake(control):
    def wake_ups(daemon):
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        return re.findall(r"ctxt_switches:\s*(\d+)", status)

    def are_quiet_for_a_second():
        before = [*map(wake_ups, daemons)]
        time.sleep(1)
        return before == [*map(wake_ups, daemons)]

    daemons = [control.serve({"a": SLEEPER}), control.start(worker_name="other")]
    daemons[1].says("is in use")
    until(are_quiet_for_a_second)


def test_try_needs_no_settings(tmp_path):
    again = "echo x >>tries; [ $(wc -l <tries) = 2 ] && echo back && sleep 600"
    cases = {
        "good": ({"command": "echo $A; echo err >&2", "env": {"A": "b"}}, 0, "b\n", "err\n"),
        "bad": ({"command": "exit 7"}, 1, "", "exit status 7"),
        "missing": ({"command": ["./nothing"]}, 1, "", "nothing"),
        "slow": ({"command": "sleep 600", "timeout": "200ms"}, 1, "", "timed out"),
        "again": (
            {"type": "endless", "command": again, "restart": True, "timeout": "3s"},
            *(1, "back\n", "launching it again"),
        ),
    }
    file = write_jobs(tmp_path, {name: it[0] for name, it in cases.items()}, **{"state-dir": "st"})
    for name, (_, code, stdout, stderr) in cases.items():
        done = synapsys("try", name, file, heartbeat_interval="junk")
        assert (done.returncode, done.stdout) == (code, stdout) and stderr in done.stderr
    assert synapsys("try", "god", file).returncode == 2
    assert not (tmp_path / "st").exists()


def test_try_loses_nothing_to_a_reader_that_waits(spawn, tmp_path):
    trial = spawn(*COMMAND, "try", "a", write_jobs(tmp_path, {"a": {"command": "seq 3000000"}}))
    with pytest.raises(subprocess.TimeoutExpired):
        trial.wait(1.5)
    assert trial.stdout.read() == "".join(f"{it}\n" for it in range(1, 3_000_001))
    assert trial.wait(PATIENCE) == 0


@pytest.mark.parametrize(("name", "code"), [("INT", 0), ("TERM", 1), ("HUP", 1)])
def test_ctrl_c_stops_a_try_and_other_signals_cut_it_short(name, code, spawn, tmp_path):
    trial = spawn(*COMMAND, "try", "a", write_jobs(tmp_path, {"a": {"command": CAREFUL}}))
    trial.stdout.readline()
    trial.send_signal(signal.Signals[f"SIG{name}"])
    stdout, stderr = trial.communicate(timeout=PATIENCE)
    assert (trial.returncode, stdout, "cut short" in stderr) == (code, "saved\n", bool(code))


@pytest.mark.parametrize("end", [signal_until_it_ends, subprocess.Popen.kill])
def test_no_job_outlives_a_try(end, spawn, tmp_path):
    job = {"command": STUBBORN, "stop-grace": "1h"}
    trial = spawn(*COMMAND, "try", "a", write_jobs(tmp_path, {"a": job}))
    pid = int(trial.stdout.readline())
    end(trial)
    until(lambda: not is_alive(pid))


@pytest.mark.parametrize("names", ["INT TERM", "TERM TERM", "QUIT"])
def test_one_request_to_end_keeps_the_grace(names, devcore, serve):
    daemon = serve({"a": {"type": "endless", "command": CAREFUL}})
    devcore.start("a"), noted(devcore, "a")
    for name in names.split():
        daemon.process.send_signal(signal.Signals[f"SIG{name}"])
        # Two signals that are pending together would be one.
        time.sleep(0.05)
    daemon.succeeds()
    assert "saved" in devcore.messages("a")


@pytest.mark.parametrize("words", ["run", "check", "try a", "status", "stop a", "fail-fast"])
def test_as_pid_1_it_exits_at_a_signal_while_it_waits(words, spawn, stack, tmp_path):
    if words == "fail-fast":
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        silent.settimeout(PATIENCE)
        url, file = (
            f"http://127.0.0.1:{silent.getsockname()[1]}",
            write_jobs(tmp_path, {"a": SLEEPER}),
        )
        settings = {"core_url": url, "core_token": "t", "worker_name": "w", "fail_fast": "on"}
        parent = spawn(*AS_PID_1, *COMMAND, "run", file, request_timeout="60s", **settings)
        stack.enter_context(silent.accept()[0])
    else:
        os.mkfifo(file := tmp_path / "fifo")
        parent = spawn(*AS_PID_1, *COMMAND, *words.split(), file)
        stack.enter_context(file.open("w"))
    child = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text()
    os.kill(int(child), signal.SIGTERM)
    assert parent.wait(PATIENCE) == (0 if words in ("run", "fail-fast") else 143)


@pytest.mark.parametrize("budget", ["2s", "1h"])
def test_a_slow_reader_holds_up_neither_the_budget_nor_a_second_signal(budget, devcore, serve):
    received = bytearray()

    def read_at_200_kb_a_second():
        while piece := os.read(daemon.process.stdout.fileno(), 10_000):
            received.extend(piece)
            time.sleep(0.05)

    options = {"stdout": subprocess.PIPE, "capture_console": "no", "shutdown_timeout": budget}
    daemon = serve({"a": {"command": "seq 2000000"}}, **options)
    (reader := threading.Thread(target=read_at_200_kb_a_second, daemon=True)).start()
    devcore.start("a", then="idle")
    daemon.process.terminate() if budget == "2s" else signal_until_it_ends(daemon.process)
    daemon.succeeds()
    reader.join()
    # A command that waited for this reader would have delivered its whole backlog of 4 MiB.
    assert len(received) < 3_000_000 and daemon.said("lines for stdout were dropped")
