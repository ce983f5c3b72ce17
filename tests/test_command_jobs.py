"""The command's file, and what a job is launched with: its user, variables and shell."""

import os
import pwd
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness import TOKEN, environment, until
from harness.command import COMMAND, noted, synapsys, write_jobs

NOBODY = pwd.getpwnam("nobody")
IS_ROOT = os.geteuid() == 0
NEEDS_ROOT = pytest.mark.skipif(not IS_ROOT, reason="only root can hand out capabilities")
UNDER_2_GIB = ["prlimit", f"--as={2 << 30}"]


def script(path, text, mode=0o755):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    path.chmod(mode)


def outcomes(devcore, states):
    """Starts the jobs together, and returns the lines of each."""
    for name in states:
        devcore.command(name, "running")
    for name, state in states.items():
        devcore.settles(name, state)
    return {name: devcore.messages(name) for name in states}


def check(devcore, file):
    """Returns the exit status, and the last label and text of each job."""
    done = synapsys("check", file, worker_name="w", **devcore.settings)
    rows = re.findall(r"^(\w+) +job (.*?): (.*)", done.stdout, re.MULTILINE)
    return done.returncode, {name: (label, text) for label, name, text in rows}


def test_each_source_of_variables_beats_the_one_before(devcore, serve, tmp_path):
    show = "#!/bin/sh\nprintenv A B C LEAK PYTHONUNBUFFERED\n"
    script(tmp_path / "bin/show", show)
    script(tmp_path / "one.env", "\ufeffexport A=a$HOME#1\r\nB=1\r\nC=1\r\n")
    script(tmp_path / "two.env", "B='two words'")
    env = {"PATH": "bin:$PATH", "C": "${B}/$SYNAPSYS_PROCESS_NAME", "LEAK": "$SYNAPSYS_CORE_TOKEN"}
    jobs = {
        "a": {"command": ["show"], "env": env, "env-file": ["one.env", "two.env"]},
        "own": {"command": "echo $PYTHONUNBUFFERED", "env": {"PYTHONUNBUFFERED": 0}},
    }
    serve(jobs, ["env", "-u", "PYTHONUNBUFFERED"], A="inherited")
    assert outcomes(devcore, {"a": "idle", "own": "idle"}) == {
        "a": ["a$HOME#1", "two words", "two words/a", "$SYNAPSYS_CORE_TOKEN", "1"],
        "own": ["0"],
    }
    script(tmp_path / "two.env", "B=again")
    assert outcomes(devcore, {"a": "idle"})["a"][1] == "again"


def test_a_pipeline_fails_if_a_part_does_but_for_sigpipe(devcore, serve):
    none = "0" * 16
    clean = [f"SigBlk:\t{none}", f"SigIgn:\t{none}"]
    cases = {
        "false | gzip >dump.gz && echo kept": ("failed", ["exit status 1"]),
        "sh -c 'exit 3' | yes | head -0": ("failed", ["exit status 3"]),
        "set -e; yes | head -1; echo $0": ("idle", ["y", "/bin/sh"]),
        "true | true; exit 141": ("failed", ["exit status 141"]),
        "true | true; kill -PIPE $$": ("failed", ["killed by SIGPIPE (signal 13)"]),
        "grep -E 'Sig(Blk|Ign)' /proc/self/status | cat": ("idle", clean),
    }
    jobs = {f"j{n}": {"command": command} for n, command in enumerate(cases)}
    endless = "while :; do (echo $$; sleep 600) | cat; done"
    stopped = {name: {"command": endless, "stop-signal": name} for name in ["TERM", "INT", "QUIT"]}
    serve(jobs | stopped)
    lines = outcomes(devcore, {name: cases[job["command"]][0] for name, job in jobs.items()})
    assert list(lines.values()) == [expected for _, expected in cases.values()]
    for name in stopped:
        devcore.command(name, "running")
    for name in stopped:
        noted(devcore, name), devcore.stop(name)


def test_check_and_a_failed_launch_give_the_same_cause(devcore, serve, tmp_path):
    script(tmp_path / "crlf", "#!/bin/sh\r\ntrue\r\n")
    script(tmp_path / "orphan", "#!/no/such/python\n")
    script(tmp_path / "plain", "#!/bin/sh\n", 0o644)
    script(tmp_path / "elf", Path("/bin/true").read_bytes().replace(b"/ld-", b"/no-", 1))
    script(tmp_path / "bad.env", f"A=1\n{TOKEN}\n")
    script(tmp_path / "huge.env", "#" * (2 << 20))
    os.mkfifo(tmp_path / "fifo.env")
    (tmp_path / "wide.env").write_text("A=1\n", "utf-16")
    cases = {
        "crlf": ({"command": ["./crlf"]}, "ends in CRLF"),
        "orphan": ({"command": ["./orphan"]}, "interpreter /no/such/python, which is not found"),
        "plain": ({"command": ["./plain"]}, "is not executable"),
        "elf": ({"command": ["./elf"]}, "needs the loader /lib"),
        "path": ({"command": ["true"], "env": {"PATH": "bin"}}, "not found in the job's PATH"),
        "dir": ({"dir": "gone"}, "gone does not exist"),
        "tilde": ({"dir": "~/app"}, "does not exist; `~` is not expanded"),
        "unsplit": ({"command": ["echo hi"]}, "each word is a string of its own"),
        "user": ({"user": "no-such-user"}, "its user no-such-user is unknown"),
        "absent": ({"env-file": "absent.env"}, "absent.env cannot be read"),
        "bad": ({"env-file": "bad.env"}, "line 2 of its env-file"),
        "wide": ({"env-file": "wide.env"}, "is in UTF-16; save it as UTF-8"),
        "huge": ({"env-file": "huge.env"}, "larger than 1 MiB"),
        "fifo": ({"env-file": "fifo.env"}, "not a regular file"),
    }
    serve({name: {"command": "true"} | job for name, (job, _) in cases.items()})
    code, rows = check(devcore, tmp_path / "synapsys.toml")
    lines = outcomes(devcore, dict.fromkeys(cases, "failed"))
    assert code == 2 and TOKEN not in f"{rows}{lines}"
    for name, (_, cause) in cases.items():
        assert rows[name][0] == "FAIL" and cause in rows[name][1] and cause in lines[name][-1]


def test_check_looks_into_a_string(devcore, tmp_path):
    script(tmp_path / "by-env", "#!/usr/bin/env no-such-python\n")
    jobs = {"typo": {"command": "pg_dmup shop | gzip"}, "a\x1b[2J": {"command": "cd /; ls"}}
    code, rows = check(devcore, write_jobs(tmp_path, jobs))
    assert code == 0 and rows["typo"][0] == "note" and "pg_dmup" in rows["typo"][1]
    assert rows[r"a\u{1b}[2J"][0] == "ok"

    causes = {
        "touch ran; echo 'secret": "does not parse",
        "if echo secret | cat; fi": "does not parse",
        "./by-env": "interpreter no-such-python",
        "./synapsys.toml a": "is not executable",
    }
    jobs = {f"j{n}": {"command": command} for n, command in enumerate(causes)}
    code, rows = check(devcore, write_jobs(tmp_path, jobs))
    assert code == 2 and not (tmp_path / "ran").exists()
    for (label, text), cause in zip(rows.values(), causes.values(), strict=True):
        assert label == "FAIL" and cause in text and "secret" not in text


def test_a_job_meets_the_files_as_its_user(devcore, serve, stack, tmp_path):
    # Only its owner may enter pytest's folder.
    public = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
    public.chmod(0o755)
    (public / "private").mkdir(0o700)
    script(public / "mine", "#!/bin/sh\n", 0o700)
    script(tmp_path / "secret.env", "A=1", 0o600)
    who = "id -u; id -G; echo $USER $LOGNAME $HOME $A >/dev/stdout"
    jobs = {
        "name": {"command": who, "env-file": "secret.env"},
        "number": {"command": who, "env-file": "secret.env", "user": NOBODY.pw_uid},
        "dir": {"command": "true", "dir": f"{public}/private"},
        "program": {"command": ["./mine"]},
    }
    serve({name: {"user": "nobody", "dir": str(public)} | job for name, job in jobs.items()})
    _, rows = check(devcore, tmp_path / "synapsys.toml")
    if IS_ROOT:
        causes = {"dir": "that its user can enter", "program": "not executable by the job's user"}
    else:
        causes = dict.fromkeys(jobs, "may not become its user")
    lines = outcomes(devcore, {name: "failed" if name in causes else "idle" for name in jobs})
    expected = [str(NOBODY.pw_uid), str(NOBODY.pw_gid), f"nobody nobody {NOBODY.pw_dir} 1"]
    for name in jobs:
        if name in causes:
            assert causes[name] in rows[name][1] and causes[name] in lines[name][-1]
        else:
            assert rows[name][0] == "ok" and lines[name] == expected


def test_check_fails_for_a_user_that_the_command_may_not_become(tmp_path):
    me = pwd.getpwuid(os.geteuid()).pw_name
    jobs = {name: {"command": "true", "user": name} for name in [me, "nobody"]}
    weakened = ["setpriv", "--bounding-set=-setuid,-setgid"] if IS_ROOT else []
    command = [*weakened, *COMMAND, "check", write_jobs(tmp_path, jobs)]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=60)
    assert f"ok    job {me}:" in done.stdout and "may not become its user nobody" in done.stdout


def run_under(wrapper, *arguments):
    command = [*wrapper, *COMMAND, *arguments]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=60)


@NEEDS_ROOT
def test_a_job_gets_neither_the_groups_nor_the_capabilities_of_the_command(tmp_path):
    # The last one lets the command reach its program and its file.
    granted = "+setuid,+setgid,+kill,+dac_override"
    ids = [f"--reuid={NOBODY.pw_uid}", "--regid=0", "--groups=6"]
    wrapper = ["setpriv", *ids, f"--inh-caps={granted}", f"--ambient-caps={granted}"]
    job = {"command": "id -G; grep CapAmb /proc/self/status", "dir": "/"}
    file = write_jobs(tmp_path, {"same": job | {"user": "nobody"}, "none": job})
    for name, groups in {"same": NOBODY.pw_gid, "none": "0 6"}.items():
        done = run_under(wrapper, "try", name, file)
        assert done.stdout == f"{groups}\nCapAmb:\t{2:016x}\n", done.stderr


@NEEDS_ROOT
def test_a_command_without_cap_kill_says_so(devcore, serve, tmp_path):
    wrapper = ["setpriv", "--bounding-set=-kill"]
    waits = f"setpriv --reuid={NOBODY.pw_uid} sh -c 'echo $$; exec sleep 60'"
    serve({"a": {"command": "true", "user": "nobody"}, "b": {"command": waits}}, wrapper)
    assert "needs CAP_KILL" in run_under(wrapper, "check", tmp_path / "synapsys.toml").stdout
    assert "needs CAP_KILL" in outcomes(devcore, {"a": "failed"})["a"][-1]
    devcore.command("b", "running")
    pid = noted(devcore, "b")
    devcore.command("b", "stopping")
    until(lambda: "CAP_KILL" in str(devcore.messages("b")))
    os.kill(pid, signal.SIGTERM)
    devcore.settles("b", "idle")
    assert str(devcore.messages("b")).count("CAP_KILL") == 1


@NEEDS_ROOT
def test_a_user_is_looked_up_with_the_file_and_again_only_if_unknown(devcore, serve, tmp_path):
    passwd = tmp_path / "passwd"
    passwd.write_text("early:x:4001:4001::/:/bin/sh\n")
    binds = f'mount --bind {passwd} /etc/passwd && exec "$@"'
    jobs = {name: {"command": "id -u", "user": name, "dir": "/"} for name in ["early", "late"]}
    serve(jobs, ["unshare", "--mount", "sh", "-c", binds, "sh"])
    devcore.process("early")
    passwd.write_text("late:x:4002:4002::/:/bin/sh\n")
    assert outcomes(devcore, dict.fromkeys(jobs, "idle")) == {"early": ["4001"], "late": ["4002"]}


def test_check_notes_likely_mistakes(devcore, tmp_path):
    cases = {
        "use `.`": {"command": "source ./lib.sh"},
        "in the background": {"command": "true &>log"},
        "dies of SIGPIPE": {"command": "set -e; . ./lib.sh; echo ok | cat"},
        "`|` is only an argument": {"command": ["echo", "|", "cat"]},
        "its env A refers": {"command": "true", "env": {"A": "secret${NOT_SET}"}},
    }
    jobs = {f"j{n}": job for n, job in enumerate(cases.values())}
    jobs["sound"] = {"command": "find . | cat", "env": {"A": "${PATH}"}}
    code, rows = check(devcore, write_jobs(tmp_path, jobs))
    assert code == 0 and rows.pop("sound")[0] == "ok" and "NOT_SET" not in str(rows)
    for (label, text), note in zip(rows.values(), cases, strict=True):
        assert label == "note" and note in text


def test_try_says_why_the_shell_could_not_run_a_program(tmp_path):
    script(tmp_path / "crlf", "#!/bin/sh\r\n")
    script(tmp_path / "plain", "#!/bin/sh\n", 0o644)
    causes = {"crlf": "ends in CRLF", "plain": "is not executable by the job's user"}
    file = write_jobs(tmp_path, {name: {"command": f"./{name}"} for name in causes})
    for name, cause in causes.items():
        done = synapsys("try", name, file)
        assert done.returncode == 1 and cause in done.stderr


def test_a_reload_follows_a_link_that_has_moved(devcore, launch, tmp_path):
    for release in ["old", "new"]:
        (tmp_path / release).mkdir()
        write_jobs(tmp_path / release, {"a": {"command": f"echo {release}; pwd -P"}})
    current = tmp_path / "current"
    current.symlink_to("old")
    daemon = launch(devcore, *COMMAND, "run", cwd=current, PWD=current, prompt_reports="on")
    assert outcomes(devcore, {"a": "idle"})["a"] == ["old", f"{tmp_path}/old"]
    current.unlink(), current.symlink_to("new")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.says("reloaded")
    assert outcomes(devcore, {"a": "idle"})["a"] == ["new", f"{tmp_path}/new"]


@pytest.mark.parametrize("key", ["worker-name", "core-url"])
def test_a_missing_setting_names_the_file(key, tmp_path):
    worker = {"worker-name": "w", "core-url": "http://127.0.0.1:1"}
    del worker[key]
    file = write_jobs(tmp_path, {"a": {"command": "true"}}, **worker)
    for action in ["run", "check"]:
        done = synapsys(action, file)
        assert done.returncode == 2 and f"{file}: {key} " in done.stderr


@pytest.mark.parametrize(
    ("piece", "count"),
    [
        ("{a=1},", 2_700_000),
        ("{a=1},", 249_000),
        ("1,", 8_000_000),
        ("1,", 990_000),
        ("\n", 16_000_000),
        ("[", 200_000),
        ("{a=", 200_000),
        ("{" + "a." * 60 + "a=1},", 4_000),
        ("{" + "a." * 200_000 + "a=1},", 1),
    ],
    ids=lambda it: str(it)[:8],
)
def test_a_file_that_would_blow_up_is_refused_quickly(piece, count, tmp_path):
    file = tmp_path / "synapsys.toml"
    file.write_text(f"[jobs.a]\ncommand = [{piece * count}]\n")
    began = time.monotonic()
    done = subprocess.run([*UNDER_2_GIB, *COMMAND, "run", file], capture_output=True, timeout=60)
    assert done.returncode == 2 and len(done.stderr) < 1000 and time.monotonic() - began < 10
    file.unlink()


def test_a_reload_survives_a_file_that_would_blow_up_or_hang(devcore, serve, tmp_path):
    daemon = serve({"a": {"command": "true"}}, UNDER_2_GIB)
    devcore.process("a")
    file = tmp_path / "synapsys.toml"
    file.write_text("a = [" + "{a=1}," * 2_700_000 + "]")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.says("has too many tables")
    file.unlink(), os.mkfifo(file)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.says("is not a regular file")
    devcore.start("a", then="idle")
