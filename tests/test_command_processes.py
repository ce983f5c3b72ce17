"""Which processes are a run's, and that none outlives its run or its command."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import until
from harness.command import COMMAND, is_alive, noted, write_jobs
from harness.server import by_name

SLEEPS = "sh -c 'echo $$; exec sleep 60'"
STUBBORN = "sh -c 'trap \"\" TERM; echo $$; exec sleep 60'"
NAMESPACE = ["unshare", "--map-root-user"]


def python(code: str) -> list[str]:
    return [sys.executable, "-uc", f"import ctypes, os, signal, threading, time\n{code}"]


def guard_of(command: int) -> int | None:
    for pid in Path(f"/proc/{command}/task/{command}/children").read_text().split():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "job-guard\n" and is_alive(pid):
                return int(pid)
    return None


def start_all(devcore, jobs) -> dict[str, int]:
    for name in jobs:
        devcore.command(name, "running")
    return {name: noted(devcore, name) for name in jobs}


def kill_with_guard(daemon) -> None:
    guard = guard_of(daemon.process.pid)
    # Otherwise it would replace the guard.
    daemon.process.send_signal(signal.SIGSTOP)
    os.kill(guard, signal.SIGKILL)
    until(lambda: not is_alive(guard))
    daemon.process.kill()
    daemon.process.wait()


def test_a_stop_ends_the_session_and_its_descendants(devcore, serve, tmp_path):
    (tmp_path / "forks").write_text("trap 'sleep 60 & echo $! >late; exit' TERM; echo $$; sleep 60")
    main_thread_ends = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
threading.Thread(target=time.sleep, args=[60]).start()
print(os.getpid())
ctypes.CDLL(None).pthread_exit(None)"""
    (tmp_path / "threads.py").write_text(python(main_thread_ends)[-1])
    endings = {
        "other group": (f"timeout 1h {SLEEPS}; echo done", "idle"),
        "other session": (f"setsid {SLEEPS} & wait", "idle"),
        "loses its parent": (f"setsid {STUBBORN} & wait", "failed"),
        "forks": ("setsid sh forks & wait", "failed"),
        "threads": (f"{sys.executable} -u threads.py & wait", "failed"),
    }
    serve({name: {"command": it[0], "stop-grace": "2s"} for name, it in endings.items()})
    pids = start_all(devcore, endings)
    for name in endings:
        devcore.command(name, "stopping")
    for name, (_, state) in endings.items():
        devcore.settles(name, state)
        assert not is_alive(pids[name]), name
    assert not is_alive(int((tmp_path / "late").read_text()))
    until(lambda: not Path(f"/proc/{pids['threads']}").exists())


def test_the_stop_signal_reaches_each_process_once(devcore, serve):
    counts = """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
for move in [os.getpid, os.setpgrp, os.setsid]:
    if os.fork() == 0:
        move()
        break
os.write(1, b"ready\\n")
signal.sigwait([signal.SIGTERM])
os.write(1, b"twice\\n" if signal.sigtimedwait([signal.SIGTERM], 0.5) else b"once\\n")"""
    serve({"a": {"command": python(counts)}})
    devcore.start("a")
    until(lambda: devcore.messages("a") == ["ready"] * 4)
    devcore.stop("a")
    assert devcore.messages("a")[4:] == ["once"] * 4


def test_a_daemon_is_left_alone_and_its_zombie_does_not_count(devcore, serve, stack):
    leaves_a_zombie = """
reader, writer = os.pipe()
if os.fork() == 0:
    if os.fork() == 0:
        os._exit(0)
    os.setsid()
    print(os.getpid())
    os.close(writer)
    time.sleep(60)
os.close(writer)
os.read(reader, 1)"""
    detaches = "(setsid sh -c 'echo $$ >pid; exec sleep 60' &)"
    jobs = {
        "ends": {"command": python(leaves_a_zombie)},
        "stopped": {"command": f"{detaches}; until grep -s . pid; do sleep 0.1; done; sleep 60"},
    }
    daemon = serve(jobs)
    pids = start_all(devcore, jobs)
    for pid in pids.values():
        stack.callback(os.kill, pid, signal.SIGKILL)
    devcore.settles("ends", "idle"), devcore.stop("stopped")
    daemon.terminate()
    assert all(map(is_alive, pids.values()))


def test_a_killed_guard_is_replaced_by_one_that_knows_all(devcore, serve, tmp_path):
    jobs = {
        "group": {"command": f"timeout 1h {SLEEPS}; echo done"},
        "session": {"command": f"setsid {SLEEPS} & wait"},
        "orphan": {"command": f"setsid {STUBBORN} & wait", "stop-grace": "1h"},
    }
    daemon = serve(jobs | {"later": {"command": "true"}}, state_dir=tmp_path)
    pids = start_all(devcore, jobs)
    devcore.command("orphan", "stopping")
    until(
        lambda: (
            f"PPid:\t{daemon.process.pid}\n" in Path(f"/proc/{pids['orphan']}/status").read_text()
        )
    )
    os.kill(guard_of(daemon.process.pid), signal.SIGKILL)
    daemon.says("another has taken its place")
    devcore.start("later", then="idle")
    guard = guard_of(daemon.process.pid)
    assert Path(f"/proc/{guard}/cmdline").read_text() == "job-guard\0"

    try_lock = ["flock", "--nonblock", *tmp_path.glob("*.jobs"), "true"]
    os.kill(guard, signal.SIGSTOP)
    try:
        daemon.process.kill(), daemon.process.wait()
        assert subprocess.run(try_lock).returncode == 1
    finally:
        os.kill(guard, signal.SIGCONT)
    until(lambda: subprocess.run(try_lock).returncode == 0)
    assert not any(map(is_alive, pids.values()))


@pytest.mark.parametrize("is_standby", [False, True])
def test_a_successor_kills_what_outlived_command_and_guard(is_standby, devcore, serve, tmp_path):
    # The job says so if its earlier self is alive.
    looks = "test -f old && grep -s '^State:.[^Z]' /proc/$(cat old)/status"
    jobs = {
        "loop": {"type": "endless", "command": f"{looks}; setsid {SLEEPS} & wait"},
        "leaderless": {"command": f"echo $$ >leader; {SLEEPS} & wait"},
    }
    owner = serve(jobs)
    pids = start_all(devcore, jobs)
    (tmp_path / "old").write_text(str(pids["loop"]))
    if is_standby:
        serve(jobs).says("standing by")
    assert all(map(is_alive, pids.values()))
    owner.process.send_signal(signal.SIGSTOP)
    os.kill(int((tmp_path / "leader").read_text()), signal.SIGKILL)
    kill_with_guard(owner)
    if not is_standby:
        assert all(map(is_alive, pids.values()))
        serve(jobs)
    until(lambda: noted(devcore, "loop") != pids["loop"])
    assert not any(map(is_alive, pids.values()))
    assert not [line for line in devcore.messages("loop") if "State" in line]


def test_a_successor_spares_a_process_that_only_has_a_noted_pid(devcore, serve, stack, tmp_path):
    jobs = {"a": {"command": SLEEPS}}
    owner = serve(jobs, state_dir=tmp_path)
    old = start_all(devcore, jobs)["a"]
    kill_with_guard(owner)
    leader = stack.enter_context(subprocess.Popen(["sleep", "60"], start_new_session=True))
    stack.callback(leader.kill)
    detach = ["setsid", "sh", "-c", "sleep 60 >/dev/null & echo $$ $!"]
    session, member = map(int, subprocess.check_output(detach).split())
    stack.callback(os.kill, member, signal.SIGKILL)
    [file] = tmp_path.glob("*.jobs")
    scope, _, *rest = file.read_text().split()
    with file.open("a") as notes:
        for pid in leader.pid, session:
            notes.write(" ".join([scope, str(pid), *rest]).ljust(255) + "\n")
    serve({"b": {"command": "true"}}, state_dir=tmp_path)
    until(lambda: not is_alive(old))
    devcore.start("b", then="idle")
    assert is_alive(leader.pid) and is_alive(member) and file.read_text() == ""


@pytest.mark.parametrize(
    "wrapper",
    [
        ["--mount", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "-"],
        ["--pid", "--fork", "--kill-child"],
    ],
    ids=["no /proc", "another namespace's"],
)
def test_without_proc_the_group_is_stopped(wrapper, devcore, serve):
    child = "trap 'sleep 0.3; echo ended; exit' TERM; echo 1; while :; do sleep 0.1; done"
    serve({"a": {"command": f'sh -c "{child}" & wait'}}, [*NAMESPACE, *wrapper])
    devcore.start("a"), noted(devcore, "a")
    devcore.stop("a")
    assert "ended" in devcore.messages("a")


def test_a_process_that_refuses_signals_keeps_its_run_open(devcore, serve):
    job = {
        "type": "endless",
        "command": ["setpriv", "--reuid=1", "sh", "-c", "echo $$; exec sleep 60"],
        "stop-grace": "1s",
    }
    jobs = {"a": job, "b": {"command": "true"}}
    without_kill = ["setpriv", "--bounding-set=-kill", "--inh-caps=-kill"]
    if os.geteuid() != 0:
        # Only root can make a process that its parent may not signal.
        serve(jobs)
        devcore.start("a", then="failed")
        assert "setpriv" in devcore.messages("a")[0]
        return
    daemon = serve(jobs, without_kill, shutdown_timeout="2s")
    devcore.start("a")
    pid = noted(devcore, "a")
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(os.kill, pid, signal.SIGKILL)
        daemon.process.terminate()
        daemon.exit_code(10)
        assert is_alive(pid) and devcore.process("a")["currentState"] != "idle"
        serve(jobs, without_kill)
        devcore.command("a", "running")
        devcore.start("b", then="idle")
        assert devcore.messages("a") == []
    os.kill(noted(devcore, "a"), signal.SIGKILL)


def test_jobs_that_are_stopped_together_share_the_reading_of_proc(server, launch, tmp_path):
    count = 300
    (began := tmp_path / "began").touch()
    server.script = [by_name]
    job = {"command": "echo $$ >> began; exec sleep 60"}
    file = write_jobs(tmp_path, {f"once-{number}": job for number in range(count)})
    daemon = launch(server, *COMMAND, "run", file, heartbeat_interval="1h")
    until(lambda: len(began.read_text().split()) == count)
    pid = daemon.process.pid

    def reads() -> int:
        return int(Path(f"/proc/{pid}/task/{pid}/io").read_text().split("syscr:")[1].split()[0])

    before, processes = reads(), len(list(Path("/proc").glob("[0-9]*")))
    daemon.process.terminate()
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert reads() - before < processes * count / 5
    assert not any(map(is_alive, began.read_text().split()))


def test_a_suspended_guard_does_not_hold_up_the_exit(devcore, serve):
    daemon = serve({"a": {"command": "true"}})
    devcore.process("a")
    guard = guard_of(daemon.process.pid)
    os.kill(guard, signal.SIGSTOP)
    daemon.process.terminate()
    assert daemon.process.wait(20) == 0 and not is_alive(guard)
