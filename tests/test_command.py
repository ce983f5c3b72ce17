"""The `synapsys` command, with real programs and real process trees."""

import json
import os
import re
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from harness import ROOT, SHUT_DOWN, TOKEN, until
from harness.command import COMMAND, NOTE_A_CHILD, is_alive, noted, synapsys, write_jobs
from harness.docs import samples
from harness.server import Server, by_name, status

CUT_SHORT = "cut short by the worker's shutdown"


def test_how_a_job_ends_by_itself(devcore, serve, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/here").symlink_to("/bin/pwd")
    endings = {
        "words": ({"command": ["printf", "%s\\n", "a b", "$HOME"]}, "idle", ["a b", "$HOME"]),
        "relative": ({"command": ["./here"], "dir": "sub"}, "idle", [f"{tmp_path}/sub"]),
        "bad": ({"command": "printf oops >&2; exit 7"}, "failed", ["oops", "exit status 7"]),
        "tolerated": ({"command": "exit 24", "ok-exit-codes": [24]}, "idle", []),
        "crash": ({"command": "kill -SEGV $$"}, "failed", ["killed by SIGSEGV (signal 11)"]),
        "slow": (
            {"command": "sleep 600", "timeout": "1S"},
            "failed",
            ["timed out after 1s (timeout)"],
        ),
        "leaves": (
            {"command": "(trap '' TERM; sleep 600) & sleep 0.2", "stop-grace": "1s"},
            "idle",
            [],
        ),
    }
    daemon = serve(
        {name: it[0] for name, it in endings.items()} | {"gone": {"command": ["no-such"]}}
    )
    for name in endings:
        devcore.command(name, "running")
    for name, (_, state, lines) in endings.items():
        devcore.settles(name, state)
        assert devcore.messages(name) == lines
    devcore.start("gone", then="failed")
    assert devcore.messages("gone")[0].startswith("cannot run no-such in")
    daemon.terminate()
    assert "words: a b\nwords: $HOME\n" in daemon.stdout and daemon.said("bad: oops")


def test_a_job_begins_clean(devcore, serve):
    script = "grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; readlink /proc/self/fd/0"
    script += "; env | grep -iE '^(synapsys|notify|watchdog|ADDED)' | sort >&2"
    job = {"command": script, "env": {"ADDED": 5}, "stderr-level": "INFO"}
    untidy = ["bash", "-c", 'trap "" INT QUIT CHLD; exec 7</dev/null; exec "$@"', "-"]
    serve({"a": job}, untidy, NOTIFY_SOCKET="/nonexistent", WATCHDOG_USEC=10**9)
    devcore.start("a", then="idle")
    run_id, none = devcore.lines("a")[0]["runId"], "0" * 16
    assert devcore.messages("a", "info") == [
        *[f"SigBlk:\t{none}", f"SigIgn:\t{none}", "0", "1", "2", "3", "/dev/null"],
        *["ADDED=5", "SYNAPSYS_PROCESS_NAME=a", f"SYNAPSYS_RUN_ID={run_id}"],
    ]


def test_how_a_job_ends_after_a_stop(devcore, serve):
    stubborn = "(trap '' TERM; exec sleep 600) & echo $!; wait"
    endings = {
        "tree": ({"command": NOTE_A_CHILD}, "idle"),
        "suspended": ({"command": "echo $$; kill -STOP $$"}, "idle"),
        "any code": (
            {"command": "trap 'exit 255' INT; echo $$; sleep 600", "stop-signal": "sigint"},
            "idle",
        ),
        "other signal": ({"command": f"trap 'kill -ABRT $$' TERM; {NOTE_A_CHILD}"}, "failed"),
        "stubborn": ({"command": stubborn, "stop-grace": "1s"}, "failed"),
    }
    serve({name: job for name, (job, _) in endings.items()})
    for name, (_, state) in endings.items():
        devcore.start(name)
        pid = noted(devcore, name)
        devcore.stop(name, then=state)
        assert not is_alive(pid)
    assert "SIGKILL" in devcore.messages("stubborn")[-1]


def test_restart_gives_up_after_five_quick_exits_and_a_stop_ends_a_pause(devcore, serve):
    job = {"type": "Endless", "command": "echo up", "restart": True}
    serve({"a": job, "b": job})
    devcore.start("a"), devcore.start("b"), devcore.stop("b")
    devcore.settles("a", "failed")
    until(lambda: "five" in devcore.messages("a")[-1], "the last line")
    assert devcore.messages("a", "info") == ["up"] * 5
    *pauses, last = devcore.messages("a", "error")
    assert [line.split()[-1] for line in pauses] == ["1s", "2s", "4s", "8s"] and "five" in last


def test_restart_always_outlasts_a_missing_program(devcore, serve, tmp_path):
    job = {"type": "endless", "command": ["./late"]}
    daemon = serve({"a": job | {"restart": " Always"}, "b": job | {"restart": True}})
    devcore.start("a"), devcore.start("b", then="failed")
    assert 'job "a": cannot run ./late' in daemon.says("launching it again in 1s")
    (tmp_path / "late").symlink_to("/bin/true")
    daemon.says('job "a": exit status 0; launching it again')
    devcore.stop("a")


def test_a_hundred_silent_jobs_cost_no_wake_up_between_beats(server, launch, tmp_path):
    server.answer = by_name
    job = {"type": "endless", "command": "echo >> began; exec sleep 600"}
    file = write_jobs(tmp_path, {f"once-{n}": job | {"tty": n % 2 == 0} for n in range(100)})
    file.write_text(file.read_text() + "[control]\nsocket = 'control.sock'\n")
    (began := tmp_path / "began").touch()
    daemon = launch(server, *COMMAND, "run", file)
    until(lambda: len(began.read_text()) == 100)

    def wake_ups_in_three_beats():
        before, beats = daemon.proc_status("\nvoluntary_ctxt_switches"), len(server.beats)
        until(lambda: len(server.beats) >= beats + 3)
        return daemon.proc_status("\nvoluntary_ctxt_switches") - before

    # The first count may include the end of the launches.
    assert wake_ups_in_three_beats() == 0 or wake_ups_in_three_beats() == 0


@pytest.mark.parametrize("how", ["a short budget", "a second signal"])
def test_a_shutdown_kills_in_time_for_the_final_beat(how, devcore, serve):
    job = {"command": "trap '' TERM; echo $$; sleep 600", "stop-grace": "1h"}
    daemon = serve({"a": job}, shutdown_timeout="3s" if how == "a short budget" else "")
    devcore.start("a"), noted(devcore, "a")
    daemon.process.send_signal(signal.SIGINT)
    if how == "a second signal":
        devcore.settles("a", "stopping")
        # It counts only a second after the first.
        until(lambda: daemon.process.terminate() or daemon.process.poll() is not None)
    daemon.succeeds()
    assert devcore.process("a")["currentState"] == "failed"


def test_a_job_that_dies_just_before_the_command_was_stopped_by_the_shutdown(devcore, serve):
    job = {"type": "endless", "command": "echo $$; exec sleep 600"}
    daemon = serve({"a": job})
    devcore.start("a")
    os.kill(pid := noted(devcore, "a"), signal.SIGTERM)
    until(lambda: not Path(f"/proc/{pid}").exists())
    daemon.terminate()
    assert (devcore.process("a")["currentState"], devcore.messages("a")[-1]) == ("idle", SHUT_DOWN)


def test_how_a_progressive_job_ends_at_a_shutdown(devcore, serve):
    def exits_with(code):
        return {"command": f"trap 'exit {code}' TERM; {NOTE_A_CHILD}"}

    def has_exited_with(code):
        # What it leaves behind keeps its run open until the shutdown.
        leftover = "trap '' TERM; sleep 600 & echo $$"
        return {"command": f"{leftover}; exit {code}", "stop-grace": "1h"}

    endings = {
        "dies": ({"command": NOTE_A_CHILD}, "failed", CUT_SHORT),
        "gives up": (exits_with(3), "failed", CUT_SHORT),
        "finishes": (exits_with(0), "idle", None),
        "tolerated": (exits_with(3) | {"ok-exit-codes": [3]}, "idle", None),
        "had finished": (has_exited_with(0), "idle", None),
        "had failed": (has_exited_with(3), "failed", "exit status 3"),
        "endless": (exits_with(3) | {"type": "endless"}, "idle", SHUT_DOWN),
    }
    daemon = serve({name: it[0] for name, it in endings.items()}, shutdown_timeout="4s")
    for name in endings:
        devcore.command(name, "running")
    pids = {name: noted(devcore, name) for name in endings}
    until(lambda: not is_alive(pids["had finished"]) and not is_alive(pids["had failed"]))
    daemon.terminate()
    for name, (_, state, line) in endings.items():
        assert (name, devcore.process(name)["currentState"]) == (name, state)
        assert devcore.messages(name)[-1] == (line or str(pids[name]))
    assert "exit status 3" in devcore.messages("gives up")


def test_a_thousand_jobs_are_launched_after_a_shared_extra_beat(server, launch, tmp_path):
    (began := tmp_path / "began").touch()
    early = []

    def look_and_answer(exchange):
        early.append(began.read_text())
        by_name(exchange)

    server.script = [by_name, look_and_answer]
    jobs = {f"once-{number}": {"command": "echo >> began"} for number in range(1000)}
    launch(server, *COMMAND, "run", write_jobs(tmp_path, jobs), heartbeat_interval="1h")
    until(lambda: len(began.read_text()) == 1000, seconds=100)
    # On a busy machine, starts that miss the beat get another, up to five in all.
    assert sum(it["ackToken"] for it in server.beats[1].body["processes"]) > 10
    assert early == [""] and len(server.beats) <= 1 + 5


def test_a_shutdown_while_jobs_wait_for_core_shows_no_false_success(server, launch, tmp_path):
    launched = threading.Event()

    def shut_down_and_then_answer(exchange):
        launched.wait()
        daemon.process.terminate()
        daemon.says('"once" failed')
        by_name(exchange)

    server.script = [by_name, shut_down_and_then_answer]
    jobs = {
        "once": {"command": "touch ran"},
        "once-endless": {"type": "endless", "command": ["sleep", "600"]},
    }
    daemon = launch(server, *COMMAND, "run", write_jobs(tmp_path, jobs), heartbeat_interval="1h")
    launched.set()
    daemon.succeeds()
    server.reports("once", "failed", 1), server.reports("once-endless", "idle", 1)
    assert server.messages("once")[-1] == "stopped before it was launched"
    assert not (tmp_path / "ran").exists()


def test_off_in_the_file_is_no_folder(devcore, launch, state_home, tmp_path):
    file = write_jobs(tmp_path, {"a": {"command": "true"}}, **{"state-dir": " Off "})
    daemon = launch(devcore, *COMMAND, "run", file, cwd=tmp_path)
    devcore.start("a", then="idle")
    daemon.terminate()
    assert not [it for it in [*tmp_path.iterdir(), *state_home.iterdir()] if it.is_dir()]


@pytest.mark.parametrize("is_named", [True, False], ids=["named folder", "default folder"])
def test_after_kill_9_the_successor_waits_for_the_old_jobs_to_die(
    devcore, serve, tmp_path, is_named
):
    state_dir = tmp_path / "state" if is_named else ""
    jobs = {"loop": {"type": "endless", "command": NOTE_A_CHILD}, "cut": {"command": NOTE_A_CHILD}}
    owner = serve(jobs, state_dir=state_dir)
    devcore.start("loop"), devcore.start("cut")
    old = noted(devcore, "loop"), noted(devcore, "cut")
    children = Path(f"/proc/{owner.process.pid}/task/{owner.process.pid}/children").read_text()
    guard = int(children.split()[0])
    heir = serve(jobs, state_dir=state_dir)
    heir.says("standing by")
    os.kill(guard, signal.SIGSTOP)
    try:
        owner.process.kill()
        heir.says("has waited a whole interval")
        assert all(map(is_alive, old))
    finally:
        os.kill(guard, signal.SIGCONT)
    until(lambda: noted(devcore, "loop") != old[0])
    assert not any(map(is_alive, old))
    devcore.settles("cut", "failed")


def test_as_pid_1_it_reaps_orphans(devcore, serve):
    orphan = (
        "(setsid sleep 0.1 &); sleep 1; echo $PPID; cat /proc/[0-9]*/stat | grep -c ') Z' || true"
    )
    namespace = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]
    serve({"a": {"command": orphan}}, namespace)
    devcore.start("a", then="idle")
    assert devcore.messages("a") == ["1", "0"]


def test_a_reload(devcore, serve, tmp_path):
    waits = {"command": NOTE_A_CHILD}
    daemon = serve({"kept": waits, "removed": waits, "retyped": {"command": "echo old"}})
    devcore.start("kept"), devcore.start("removed")
    pid = noted(devcore, "kept")
    (tmp_path / "synapsys.toml").write_text("[jobs.kept]\ncomand = 'x'")
    daemon.process.send_signal(signal.SIGHUP)
    assert "synapsys.toml:2" in daemon.says("nothing was reloaded")

    new = {"command": "echo new"}
    write_jobs(
        tmp_path, {"kept": new, "added": new, "retyped": new | {"type": "endless"}}, host="h"
    )
    daemon.process.send_signal(signal.SIGHUP)
    daemon.says("jobs: 3")
    assert len(daemon.said("needs a restart")) == 2 and is_alive(pid)
    devcore.stop("kept"), devcore.stop("removed"), devcore.command("removed", "running")
    for name, line in [("added", "new"), ("kept", "new"), ("retyped", "old")]:
        devcore.start(name, then="idle")
        assert devcore.messages(name) == [line]
    assert devcore.process("removed")["currentState"] == "idle"


@pytest.mark.parametrize(
    ("folder", "is_standby"),
    [("named", False), ("named", True), ("default", False), ("default", True), ("off", False)],
)
def test_systemd_is_told_even_while_core_is_down(folder, is_standby, serve, stack, tmp_path):
    manager = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(str(tmp_path / "notify")), manager.settimeout(30)
    state_dir = {"named": tmp_path, "default": "", "off": "off"}[folder]
    options = {"core_url": "http://127.0.0.1:1", "state_dir": state_dir}
    if is_standby:
        serve({"a": {"command": "true"}}, **options).says("reports to")
    daemon = serve(
        {"a": {"command": "true"}},
        NOTIFY_SOCKET=tmp_path / "notify",
        WATCHDOG_USEC=900_000,
        **options,
    )
    told = [manager.recv(99).strip() for _ in range(6)]
    assert (told.count(b"READY=1"), told.count(b"WATCHDOG=1")) == (1, 5)
    if is_standby:
        daemon.says("standing by")
    daemon.process.terminate()
    until(lambda: manager.recv(99).strip() == b"STOPPING=1")
    daemon.succeeds()


def test_systemd_is_told_on_an_abstract_socket(serve, stack):
    manager = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(""), manager.settimeout(30)
    name = "@" + manager.getsockname()[1:].decode()
    watchdog_of_another = {"WATCHDOG_USEC": 1000, "WATCHDOG_PID": 1}
    daemon = serve({"a": {"command": "true"}}, NOTIFY_SOCKET=name, **watchdog_of_another)
    assert manager.recv(99) == b"READY=1\n"
    daemon.terminate()
    assert manager.recv(99) == b"STOPPING=1\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[jobs.a]\ntype='endless'\ntimout='1s'", r":3: unknown key `timout`.*`timeout`"),
        ("\n[jobs.a]\ntype='endless'", r":2: missing key `command`"),
        ("[job.a]", r":1: unknown key `job`.*`jobs`"),
        ("[jobs.a]\ntype='endless'\ncommand=[]", r":3: command must be"),
        ("[jobs.a]\ntype='endless'\ncommand='x'\ntimeout=30", r":4: .*unit"),
        ("[jobs.a]\ntype='endless'\ncommand='x'\nstop-signal=15", r":4: .*a signal's name"),
        ("[jobs.a]\ntype='progressive'\ncommand='x'\nrestart=true", r":1: .*endless jobs only"),
        ("[jobs.' ']\ntype='endless'\ncommand='x'", r":1: .*blank"),
        ("[worker]\ncore_url='x'", r":2: .*did you mean core-url"),
        (f"[worker]\ncore-token={TOKEN}", r":2: "),
        ("[worker]\n\nca-file='no'\n[jobs.a]\ntype='endless'\ncommand='x'", r":3: ca-file .*read"),
        ("", r": there is no job"),
    ],
)
def test_a_bad_file_is_named_with_its_line(text, words, server, tmp_path):
    (tmp_path / "synapsys.toml").write_text(text)
    done = synapsys("run", cwd=tmp_path, worker_name="w", **server.settings)
    assert done.returncode == 2 and re.search(f"synapsys.toml{words}", done.stderr), done.stderr
    assert TOKEN not in done.stderr


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (b"", "there is no job"),
        (b"x", "is larger than 16 MiB"),
        # Reading stops one byte past the limit, which is in the middle of this character.
        ("é".encode(), "is larger than 16 MiB"),
    ],
)
def test_a_file_over_the_limit_is_refused_for_its_size(ending, words, tmp_path):
    (tmp_path / "synapsys.toml").write_bytes(b"#" * 16 * 1024 * 1024 + ending)
    done = synapsys("run", cwd=tmp_path)
    assert done.returncode == 2 and f"synapsys.toml: {words}" in done.stderr, done.stderr


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_that_is_not_utf_8_is_refused_for_that(encoding, tmp_path):
    (tmp_path / "synapsys.toml").write_text("# é", encoding=encoding)
    done = synapsys("run", cwd=tmp_path)
    fault = "is not valid UTF-8" if encoding == "latin-1" else "is in UTF-16"
    assert done.returncode == 2 and f"synapsys.toml: {fault}; save it as UTF-8" in done.stderr


def test_a_file_as_windows_saves_it_and_what_beats_its_keys(devcore, launch, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    file = write_jobs(
        tmp_path, {}, **{"core-token-file": "token", "host": "file", "worker-name": "file"}
    )
    text = file.read_text() + '[jobs.a]\ntype = " PROGRESSIVE "\ncommand = """\ntrue\necho a\n"""\n'
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    launch(devcore, *COMMAND, "run", file, core_token="", cwd="/")
    devcore.start("a", then="idle")
    assert devcore.messages("a") == ["a"]
    assert (devcore.process("a")["host"], devcore.process("a")["workerName"]) == ("file", "test")
    assert synapsys("check", file, core_url=devcore.url, core_token="wrong").returncode == 4


def test_a_variable_in_any_spelling_beats_the_file_and_is_kept_from_jobs(devcore, launch, tmp_path):
    file = write_jobs(tmp_path, {"a": {"command": ["env"]}}, host="file", framework="python")
    variables = {
        "SYNAPSYSCORETOKEN": devcore.settings["core_token"],
        "SYNAPSYS_HO_ST": "'variable'",
    }
    launch(devcore, *COMMAND, "run", file, core_token="", framework='""', **variables)
    devcore.start("a", then="idle")
    assert (devcore.process("a")["host"], devcore.process("a")["framework"]) == (
        "variable",
        "python",
    )
    names = {line.split("=")[0] for line in devcore.messages("a")}
    assert "SYNAPSYS_RUN_ID" in names and not names & set(variables)


def test_check_and_fail_fast_tell_the_causes_apart(devcore, https, pki, stack, tmp_path):
    page = stack.enter_context(Server())
    page.health_page, page.answer = b"<html>", status(200, "<html>")
    file = write_jobs(tmp_path, {"a": {"command": ["true"]}}, **{"state-dir": "state"})
    for settings, code, step in [
        ({"core_url": ""}, 2, "settings"),
        ({"core_url": "http://127.0.0.1:1"}, 3, "connection"),
        ({"core_url": https.url, "ca_file": pki / "other-ca.pem"}, 3, "TLS"),
        ({"core_url": page.url}, 3, "Core"),
        ({"core_token": "wrong"}, 4, "token"),
    ]:
        settings = {"worker_name": "w", **devcore.settings, **settings}
        done = synapsys("check", file, **settings)
        assert done.returncode == code and done.stdout.splitlines()[-1].startswith(f"FAIL  {step}:")
        assert not (tmp_path / "state").exists()
        assert synapsys("run", file, fail_fast=1, **settings, state_dir=tmp_path).returncode == code

    done = synapsys("check", cwd="/", worker_name="w", ca_fiel="x", **devcore.settings)
    subjects = [line[6:].split(":")[0] for line in done.stdout.splitlines()]
    assert subjects == [
        "file",
        "state-dir",
        "settings",
        "warning",
        "name lookup",
        "connection",
        "TLS",
        "Core",
        "token",
    ]
    assert done.returncode == 0 and devcore.processes() == []
    write_jobs(tmp_path, {"a": {"command": ["no-such"]}, "b": {"command": "true", "dir": "no"}})
    done = synapsys("check", file, worker_name="w", **devcore.settings)
    assert done.returncode == 2 and done.stdout.count("FAIL") == 2


def test_the_samples(devcore, tmp_path):
    helped = synapsys("--help").stdout
    texts = [helped[helped.index("[worker]") : helped.index("Exit status")]]
    texts += [(ROOT / "packaging/synapsys.toml").read_text()]
    texts += [it.code for it in samples("README.md") if it.language == "toml"]
    for text in texts:
        (tmp_path / "synapsys.toml").write_text(
            text.replace("/var/backups", "/").replace("/run/synapsys/", "")
        )
        assert synapsys("check", cwd=tmp_path, worker_name="w", **devcore.settings).returncode == 0
    assert len(texts) == 3 and re.fullmatch(
        r"synapsys \d+\.\d+\.\d+\n", synapsys("--version").stdout
    )

    unit = (ROOT / "packaging/synapsys.service").read_text()
    (tmp_path / "a.service").write_text(unit.replace("/usr/local/bin/synapsys", str(COMMAND[0])))
    verify = ["systemd-analyze", "verify", tmp_path / "a.service"]
    verified = subprocess.run(verify, capture_output=True, text=True)
    assert (verified.returncode, verified.stderr) == (0, "")
    assert {"KillMode=mixed", "OOMPolicy=continue", "RestartSec=5"} <= set(unit.splitlines())


def test_the_containers_health_check(devcore, launch, tmp_path):
    file = tmp_path / "synapsys.toml"
    file.write_text((ROOT / "packaging/synapsys.toml").read_text().replace("/run/synapsys/", ""))
    (dockerfile,) = [it.code for it in samples("docs/command.md") if it.language == "dockerfile"]
    dockerfile = dockerfile.replace("/etc/synapsys", str(tmp_path))
    (_, *run), (_, *health_check) = map(json.loads, re.findall(r"CMD (.*)", dockerfile))
    assert synapsys(*health_check).returncode == 1
    daemon = launch(devcore, *COMMAND, *run)
    devcore.start("clock")
    assert synapsys(*health_check).returncode == 0
    daemon.terminate()
    assert synapsys(*health_check).returncode == 1
