"""Where the record is kept when `state-dir` is unset, and what `synapsys check` says of it."""

import fcntl
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from harness import TOKEN, environment, until
from harness.devcore import Devcore
from harness.private_machine import HOME, IN_HOME, IN_VAR_TMP, STRANGER, USER, PrivateMachine
from harness.programs import Program, build
from harness.server import Server, status

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two other users")

DAY = 24 * 60 * 60
Serve = Callable[..., Program]
Check = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture
def machine(tmp_path: Path) -> PrivateMachine:
    return PrivateMachine(tmp_path / "machine")


@pytest.fixture
def serve(machine: PrivateMachine, stack: ExitStack, server: Server) -> Serve:
    """Returns the command once it has run its job."""

    def serve(core: Server = server, **options: Any) -> Program:
        core.beats.clear()
        command = machine.command("run", **options)
        worker = stack.enter_context(Program(command, prompt_reports="on", **core.settings))
        core.reports("once", "idle", 1)
        return worker

    return serve


@pytest.fixture
def check(machine: PrivateMachine, devcore: Devcore) -> Check:
    def check(**options: Any) -> subprocess.CompletedProcess[str]:
        command = machine.command("check", **options)
        env = environment(worker_name="test", **devcore.settings)
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    return check


@pytest.fixture
def network_home(machine: PrivateMachine) -> dict[str, str]:
    library = build("tests/c/network_home.c", flags=("-shared", "-fPIC"), link=())
    shutil.copy(library, machine.path("/home/network.so"))
    return {"LD_PRELOAD": "/home/network.so"}


def make_old(path: Path, days: int) -> Path:
    path.touch()
    os.chown(path, USER, USER)
    os.utime(path, (time.time() - days * DAY,) * 2)
    return path


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({}, IN_HOME),
        ({"XDG_STATE_HOME": f"{HOME}/not/yet"}, f"{HOME}/not/yet/synapsys"),
        ({"XDG_STATE_HOME": "home/user/relative", "STATE_DIRECTORY": ""}, IN_HOME),
        ({"STATE_DIRECTORY": f"{HOME}/a:{HOME}/b", "XDG_STATE_HOME": HOME}, f"{HOME}/a/synapsys"),
        ({"STATE_DIRECTORY": f"/home:{HOME}/b"}, f"{HOME}/b/synapsys"),
        ({"HOME": None}, IN_VAR_TMP),
        ({"HOME": "/"}, IN_VAR_TMP),
        ({"HOME": f"{HOME}/missing"}, IN_VAR_TMP),
    ],
)
def test_the_first_usable_place_is_taken_and_check_foresees_it(
    machine: PrivateMachine, serve: Serve, check: Check, variables: dict[str, str], folder: str
) -> None:
    before = sorted(machine.root.rglob("*"))
    checked = check(**variables)
    assert checked.returncode == 0 and f"the default folder is {folder}\n" in checked.stdout
    assert sorted(machine.root.rglob("*")) == before
    serve(**variables).terminate()
    assert [machine.folders_with(it) for it in ("lock", "record", "jobs")] == [[folder]] * 3


@pytest.mark.parametrize("umask", ["000", "027", "777"])
def test_what_is_made_is_for_its_owner_alone(
    machine: PrivateMachine, serve: Serve, umask: str
) -> None:
    serve(prepare=f"umask {umask}").terminate()
    made = list(machine.path(HOME).rglob("*"))
    modes = [(it.suffix or it.name, it.stat().st_mode & 0o777) for it in made]
    folders = [(name, 0o700) for name in (".local", "state", "synapsys")]
    assert sorted(modes) == sorted(folders + [(it, 0o600) for it in (".jobs", ".lock", ".record")])


def test_off_makes_nothing(machine: PrivateMachine, serve: Serve, check: Check) -> None:
    before = sorted(machine.root.rglob("*"))
    assert "ok    state-dir: off" in check(SYNAPSYS_STATE_DIR="Off").stdout
    serve(SYNAPSYS_STATE_DIR="OFF").terminate()
    assert sorted(machine.root.rglob("*")) == before


def test_a_read_only_root_draws_one_message(
    machine: PrivateMachine, serve: Serve, check: Check
) -> None:
    read_only = "for it in / /home /var/tmp; do mount -o remount,bind,ro $it; done"
    worker = serve(prepare=read_only)
    worker.terminate()
    (message,) = worker.said("Read-only file system")
    assert HOME in message and IN_VAR_TMP in message and machine.files("lock") == []
    checked = check(prepare=read_only)
    assert checked.returncode == 0 and "no default folder is usable" in checked.stdout


@pytest.mark.parametrize("files_left", [0, 3], ids=["for the folders", "for the lock"])
def test_a_home_with_no_room_is_passed_over(
    machine: PrivateMachine, serve: Serve, files_left: int
) -> None:
    serve(
        prepare=f"mount -t tmpfs -o uid={USER},nr_inodes={files_left + 1} full {HOME}"
    ).terminate()
    assert machine.folders_with("record") == [IN_VAR_TMP]


def test_a_disk_with_no_room_for_the_record_stops_no_job(serve: Serve) -> None:
    fill = f"mount -t tmpfs -o uid={USER},size=4k full {HOME}; head -c 4096 /dev/zero >{HOME}/big"
    worker = serve(prepare=fill)
    worker.terminate()
    assert len(worker.said("No space left")) == 1


def test_a_home_on_a_network_is_passed_over(
    machine: PrivateMachine, serve: Serve, network_home: dict[str, str]
) -> None:
    serve(**network_home).terminate()
    assert machine.folders_with("record") == [IN_VAR_TMP]
    assert list(machine.path(HOME).iterdir()) == []


def test_a_home_that_hangs_stops_no_job_and_no_exit(
    machine: PrivateMachine, serve: Serve, network_home: dict[str, str]
) -> None:
    serve(HOME_HANGS="1", **network_home).terminate()
    assert machine.files("lock") == []


@pytest.mark.parametrize("state_home", [None, HOME, f"{HOME}/.local/state"])
def test_under_sudo_nothing_is_made_in_the_users_home(
    machine: PrivateMachine, serve: Serve, state_home: str | None
) -> None:
    serve(user=0, XDG_STATE_HOME=state_home).terminate()
    assert machine.folders_with("record") == ["/var/tmp/synapsys-0"]
    assert list(machine.path(HOME).iterdir()) == []


@pytest.mark.parametrize("link", ["state", "state/", "real/synapsys"])
def test_a_symbolic_link_is_passed_over(machine: PrivateMachine, serve: Serve, link: str) -> None:
    machine.make_folder(f"{HOME}/real")
    machine.make_folder(f"{HOME}/target")
    machine.path(f"{HOME}/{link}").symlink_to(f"{HOME}/target")
    serve(XDG_STATE_HOME=f"{HOME}/{link.removesuffix('/synapsys')}").terminate()
    assert machine.folders_with("lock") == [IN_HOME]


@pytest.mark.parametrize(
    "reason",
    ["belongs to another user", "can be written by every user", "is a symbolic link", "is not a"],
)
def test_what_was_planted_in_var_tmp_is_left_alone(
    machine: PrivateMachine, serve: Serve, reason: str
) -> None:
    if reason == "is a symbolic link":
        machine.path(IN_VAR_TMP).symlink_to(HOME)
        os.lchown(machine.path(IN_VAR_TMP), STRANGER, STRANGER)
    elif reason == "is not a":
        machine.path(IN_VAR_TMP).touch()
    else:
        machine.make_folder(IN_VAR_TMP, STRANGER if "another" in reason else USER, 0o777)
    before = sorted(machine.root.rglob("*"))
    worker = serve(HOME=None)
    worker.terminate()
    assert len(worker.said(f"{IN_VAR_TMP} {reason}")) == 1
    assert sorted(machine.root.rglob("*")) == before


def test_two_cores_with_one_worker_name_do_not_meet(
    machine: PrivateMachine, serve: Serve, stack: ExitStack
) -> None:
    serve()
    other = stack.enter_context(Server())
    serve(other, SYNAPSYS_CORE_URL=f"{other.url}/{TOKEN}")
    names = [os.path.basename(it) for it in machine.files("lock")]
    assert len(names) == 2 and all(re.fullmatch(r"test@[0-9a-f]{16}\.lock", it) for it in names)


def test_two_machines_with_one_home_do_not_meet(machine: PrivateMachine, serve: Serve) -> None:
    for name in ("one", "two", "one"):
        serve(prepare=f"hostname {name}").terminate()
    assert machine.folders_with("lock") == [IN_HOME] * 2


def test_only_our_own_files_go_after_30_days_and_none_that_is_in_use(
    machine: PrivateMachine, serve: Serve, stack: ExitStack
) -> None:
    folder, digits = machine.make_folder(IN_VAR_TMP), "0123456789abcdef"

    def files(stem: str, days: int, *extensions: str) -> list[Path]:
        return [make_old(folder / f"{stem}.{it}", days) for it in extensions]

    stale = files(f"gone@{digits}", 31, "lock", "record", "new", "damaged", "jobs")
    stale += files(f"unlocked@{digits}", 31, "record")
    kept = files(f"recent@{digits}", 29, "lock", "record")
    kept += files(f"idle@{digits}", 1, "lock") + files(f"idle@{digits}", 90, "record")
    kept += files(f"named-{digits}", 90, "lock", "record")
    kept += files(f"gone@{digits}", 90, "txt", "record.bak") + files("me@home", 90, "lock")
    for name, held in [("owned", "lock"), ("guarded", "jobs")]:
        kept += files(f"{name}@{digits}", 90, "lock", "record", "jobs")
        path = folder / f"{name}@{digits}.{held}"
        fcntl.flock(stack.enter_context(path.open()), fcntl.LOCK_EX)

    worker = serve(HOME=None)
    until(lambda: not any(it.exists() for it in stale), "the stale files to go")
    worker.terminate()
    assert sorted(it for it in folder.iterdir() if not it.name.startswith("test@")) == sorted(kept)


@pytest.mark.parametrize("state_dir", ["", f"{HOME}/named"])
@pytest.mark.parametrize("extension", ["lock", "record", "jobs"])
def test_check_names_a_file_that_belongs_to_root_and_disturbs_no_owner(
    machine: PrivateMachine,
    stack: ExitStack,
    devcore: Devcore,
    check: Check,
    state_dir: str,
    extension: str,
) -> None:
    command = machine.command("run", SYNAPSYS_STATE_DIR=state_dir)
    worker = stack.enter_context(Program(command, prompt_reports="on", **devcore.settings))
    devcore.start("once", then="idle")
    assert check(SYNAPSYS_STATE_DIR=state_dir).returncode == 0
    worker.terminate()

    (file,) = machine.files(extension)
    os.chown(machine.path(file), 0, 0)
    times = {it: it.stat().st_mtime_ns for it in machine.root.rglob("*")}
    checked = check(SYNAPSYS_STATE_DIR=state_dir)
    (failure,) = [line for line in checked.stdout.splitlines() if line.startswith("FAIL")]
    assert checked.returncode == 2 and f"{file}: Permission denied" in failure
    assert {it: it.stat().st_mtime_ns for it in machine.root.rglob("*")} == times


def test_check_names_a_record_from_a_newer_version(
    machine: PrivateMachine, serve: Serve, server: Server, check: Check
) -> None:
    serve().terminate()
    (record,) = machine.files("record")
    machine.path(record).write_text('{"format":999}\n')
    server.answer = status(400)  # As Core answers the empty beat that tries the token.
    checked = check(SYNAPSYS_CORE_URL=server.url)
    assert checked.returncode == 2 and f"{record} is from a newer version" in checked.stdout
