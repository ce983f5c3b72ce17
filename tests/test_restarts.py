"""`state-dir`. src/recovery/tests.rs has the decision in detail."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, SHUT_DOWN, TOKEN, until
from harness.programs import ERR_CONFIG, OK, TIMEOUT
from harness.server import always, by_name, order, status

DISK_WORKS, DISK_IS_FULL, DISK_HANGS, DISK_IS_SLOW = range(4)
EVENT_SHUTDOWN = 3
RESUMED = "[Synapsys] resumed after a restart of the worker"
RECORD = "test-f9e6e6ef197c2b25.record"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "a" / "state"


@pytest.fixture
def host(puppet, folder):
    return lambda core, **more: puppet(core, **{"state_dir": folder, "prompt_reports": 1, **more})


def crash(host):
    host.process.kill()
    host.exit_code()


def test_what_each_kind_of_run_becomes(devcore, host, folder):
    def start():
        return host(devcore).start("good", "bad", "cut", "waiting", bodies=["loop", "stopped"])

    first = start()
    for name in ("good", "bad", "cut"):
        devcore.command(name, "running")
        first.accept(name)
    first.do("write", "cut", "before")
    devcore.start("loop"), devcore.start("stopped"), devcore.stop("stopped")
    devcore.command("waiting", "running")
    until(lambda: first.status()["processes"][3]["startOffered"])
    devcore.kill()
    first.do("complete", "good"), first.do("fail", "bad", TOKEN)
    until(lambda: '"end":"failed"' in (folder / RECORD).read_text())
    crash(first)
    assert TOKEN not in (folder / RECORD).read_text()

    devcore.up()
    second = start()
    second.accept("waiting")
    until(lambda: devcore.messages("loop") == [RESUMED])
    for name, state in dict(
        good="idle", bad="failed", cut="failed", loop="running", stopped="idle"
    ).items():
        devcore.settles(name, state)
    before, why = devcore.lines("cut")
    assert (before["sequence"], why["sequence"]) == (1, 2**32 + 1) and "in the middle" in why[
        "message"
    ]


def test_a_start_that_core_never_heard_acknowledged_is_not_run_again(server, host):
    server.answer = always(order("a", "running", 3, 30))
    first = host(server).start("a")
    first.accept("a"), first.do("complete", "a"), server.reports("a", "idle", 3), crash(first)
    seen, second = len(server.beats), host(server).start("a")
    second.more_beats(2)
    assert 0 in [beat.entry("a")["ackToken"] for beat in server.beats[seen:]]
    server.reports("a", "idle", 3)
    assert second.ask("accept", "a", 0)[0] == TIMEOUT
    crash(second)

    server.answer = always(order("a", "running", 3, 31))
    assert host(server).start("a").accept("a") == 31


@pytest.mark.parametrize("change", [None, "resume=off", "type", "unregistered", "stop"])
def test_a_deployment_resumes_unless_something_has_changed(change, devcore, host):
    first = host(devcore).start(bodies=["loop"])
    devcore.start("loop")
    first.finish()
    if change == "stop":
        devcore.command("loop", "stopping")
    if change:
        between = host(devcore, resume=change != "resume=off")
        between.start(
            *["loop"] * (change == "type"), bodies=["loop"] * (change in ("resume=off", "stop"))
        )
        between.more_beats(2), between.finish()
        assert len(between.said('"loop" is not resumed: ')) == 1
    last = host(devcore).start()
    last.connects(), last.do("register_body", "loop"), last.more_beats(3)
    assert devcore.process("loop")["currentState"] == ("idle" if change else "running")
    assert devcore.messages("loop") == [SHUT_DOWN, RESUMED][: 1 if change else 2]


@pytest.mark.parametrize("is_late", [False, True])
def test_a_process_that_is_removed_and_registered_again_keeps_its_record(is_late, server, host):
    server.answer = always(order("a", "running", 3, 30))
    first = host(server).start("a")
    first.accept("a"), first.do("complete", "a"), server.reports("a", "idle", 3), crash(first)
    server.answer = status(503)
    second = host(server, prompt_reports=0).start(*["a"] * (not is_late))
    second.more_beats(1)
    if is_late:
        second.do("register", "a")
    second.do("remove", "a"), second.do("register", "a")
    server.answer = always(order("a", "running", 3, 30))
    second.more_beats(2), server.reports("a", "idle", 3)
    assert second.ask("accept", "a", 0)[0] == TIMEOUT


@pytest.mark.unix
def test_a_start_that_is_given_up_leaves_the_folder_free(server, host, tmp_path):
    os.mkfifo(token := tmp_path / "token")
    worker = host(server, core_token="", core_token_file=token)
    worker.do("begin_start")
    with token.open("w") as pipe:
        worker.do("shutdown", -1)
        pipe.write(TOKEN)
    until(lambda: worker.proc_status("Threads") == 1)
    assert host(server).start().status()["phase"] == "started"


def test_a_hosted_resume_is_an_offer_that_stays(server, host):
    for attempt in (0, 1):
        worker = host(server)
        worker.do("register_endless", "once")
        server.answer = always(order("once", "idle" if attempt else "running", 1))
        worker.start().more_beats(2)
        server.reports("once", "idle", attempt)
        assert worker.accept("once") == 1000
        server.reports("once", "running", 1)
        crash(worker)


@pytest.mark.unix
def test_a_run_resumes_without_core_after_30_seconds(server, host):
    first = host(server).start(bodies=["once"])
    server.reports("once", "running", 1), crash(first)
    server.answer = status(503)
    second = host(server).start(bodies=["once"])
    second.more_beats(2)
    server.reports("once", "idle", 0)
    second.do("uptime_step", 30)
    server.reports("once", "running", 0)


@pytest.mark.parametrize("lasts_a_minute", [False, True])
@pytest.mark.unix
def test_three_quick_crashes_end_the_resuming(lasts_a_minute, devcore, host, folder):
    worker = host(devcore).start(bodies=["loop"])
    devcore.start("loop")
    for attempt in range(3):
        crash(worker)
        worker = host(devcore).start(bodies=["loop"])
        worker.says("resumed")
        if lasts_a_minute and attempt == 1:
            worker.do("uptime_step", 60)
            until(lambda: '"attempt":2,"crashes":0' in (folder / RECORD).read_text())
    crash(worker)
    host(devcore).start(bodies=["loop"]).says("resumed" if lasts_a_minute else "three times")
    devcore.settles("loop", "running" if lasts_a_minute else "failed")


@pytest.mark.unix
def test_a_standby_is_silent_and_takes_over_though_the_owners_child_lives(server, host):
    owner = host(server, host="owner").start(bodies=["once"])
    server.reports("once", "running", 1), owner.do("fork_a_child")
    leaver, heir = (host(server, host="standby").start(bodies=["once"]) for _ in range(2))
    host(server, worker_name="Test").start().connects()
    server.next_beats(3), leaver.finish()
    assert heir.status()["phase"] == "standby" and len(heir.stderr.splitlines()) == 1
    assert "standby" not in [beat.body["host"] for beat in server.beats]
    crash(owner)
    heir.says("resumed")
    assert heir.status()["phase"] == "started"


def test_ownership_lasts_until_the_last_run_has_ended(server, host):
    owner = host(server).start("once")
    owner.accept("once")
    heir = host(server).start("once")
    assert owner.ask("shutdown", 100)[0] == TIMEOUT
    other = host(server, worker_name="other").start()
    other.more_beats(2)
    assert heir.status()["phase"] == "standby"
    owner.do("fail", "once", "late")
    until(lambda: heir.status()["processes"][0]["currentState"] == "failed")


@pytest.mark.parametrize("trouble", [DISK_IS_FULL, DISK_HANGS])
@pytest.mark.unix
def test_a_bad_disk_costs_no_start_and_leaves_no_stale_record(trouble, devcore, host, folder):
    worker = host(devcore).start("job", bodies=["loop"])
    devcore.start("loop")
    worker.do("disk", trouble)
    for _ in range(2):
        devcore.command("job", "running")
        worker.accept("job"), worker.do("complete", "job"), devcore.settles("job", "idle")
    devcore.stop("loop")
    until(lambda: not (folder / RECORD).exists())
    worker.do("disk", DISK_WORKS)
    until(lambda: (folder / RECORD).exists())
    assert len(worker.said("warning")) == len(worker.said("cannot keep the record")) == 1
    worker.do("disk", trouble)
    devcore.start("loop")
    assert worker.ask("shutdown", -1)[0] == OK


def test_a_folder_that_is_deleted_under_the_owner_comes_back(devcore, host, folder):
    owner = host(devcore).start(bodies=["loop"])
    devcore.start("loop")
    early = host(devcore).start(bodies=["loop"])
    shutil.rmtree(folder, ignore_errors=True)
    owner.says("its files were deleted")
    until(lambda: (folder / RECORD).exists())
    late = host(devcore).start(bodies=["loop"])
    owner.more_beats(2)
    assert early.status()["phase"] == late.status()["phase"] == "standby"
    crash(owner)
    until(lambda: early.said("resumed") + late.said("resumed"))
    assert {early.status()["phase"], late.status()["phase"]} == {"started", "standby"}


@pytest.mark.unix
def test_an_owner_whose_lock_a_sibling_has_replaced_stands_by(devcore, host, folder):
    owner = host(devcore).start(bodies=["loop"])
    devcore.start("loop")
    owner.process.send_signal(signal.SIGSTOP)
    next(folder.glob("*.lock")).unlink()
    sibling = host(devcore).start(bodies=["loop"])
    owner.process.send_signal(signal.SIGCONT)
    owner.says("the lock in state-dir was deleted"), owner.says('"loop" stopped')
    sibling.says("resumed")
    beats = owner.counter("beats")
    sibling.more_beats(2)
    assert (owner.status()["phase"], owner.counter("beats")) == ("standby", beats)
    crash(sibling)
    owner.says("resumed"), devcore.settles("loop", "running")


@pytest.mark.unix
def test_a_start_that_is_being_recorded_at_a_shutdown_is_left_to_the_successor(server, host):
    first = host(server)
    first.do("disk", DISK_HANGS)
    first.start("once").do("reserve", "once", 30_000), first.do("confirm_aside", "once")
    until(lambda: first.ask("syncs")[0] and first.proc_status("Threads") == 5)
    first.do("request_shutdown"), first.do("event_of_kind", EVENT_SHUTDOWN)
    first.do("disk", DISK_WORKS), first.do("shutdown", -1), crash(first)
    assert host(server).start("once").accept("once") == 1000


@pytest.mark.unix
def test_runs_that_end_together_share_their_syncs(server, host):
    worker = host(server)
    worker.do("disk", DISK_IS_SLOW)
    worker.start(*(f"once-{number}" for number in range(120))).do("complete_all", 120)
    assert worker.ask("shutdown", 10_000)[0] == OK and worker.ask("syncs")[0] < 20
    assert {entry["currentState"] for entry in server.beats[-1].body["processes"]} == {"idle"}


@pytest.mark.unix
def test_core_hears_of_an_end_only_once_it_is_on_record(server, host, folder):
    on_record_at_first_idle = []

    def look_at_the_record(exchange):
        entry = exchange.beat.entry("once")
        if (entry["currentState"], entry["ackToken"]) == ("idle", 1):
            on_record_at_first_idle.append('"end":"idle"' in (folder / RECORD).read_text())
        by_name(exchange)

    server.answer = look_at_the_record
    worker = host(server).start("once")
    worker.do("disk", DISK_IS_SLOW), worker.accept("once")
    worker.do("complete", "once"), worker.do("shutdown", -1)
    assert on_record_at_first_idle[0]


@pytest.mark.unix
def test_a_read_only_folder_fails_the_start(server, host, stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    host(server, state_dir=folder).start().finish()
    next(folder.iterdir()).chmod(0o666)
    folder.chmod(0o555)
    worker = host(server, state_dir=folder, flags=())
    worker.do("drop_root")
    code, message = worker.ask("start")
    assert code == ERR_CONFIG and "SYNAPSYS_STATE_DIR" in message and "denied" in message
    assert str(folder) in message


@pytest.mark.parametrize("cut", [0, 9])
def test_format_1_opens_and_damage_is_set_aside(cut, server, host, folder):
    sample = (ROOT / "tests/data/record-format-1.jsonl").read_bytes()
    folder.mkdir(parents=True)
    (folder / RECORD).write_bytes(sample[: len(sample) - cut])
    server.answer = always(order('loop "é"', "idle", 3, 30), order("offered", "running", 5, 50))
    worker = host(server).start("job", bodies=['loop "é"', "offered"])
    server.reports("job", "failed", 0), server.reports('loop "é"', "running", 3)
    server.reports("offered", "running" if cut else "failed", 5)
    assert len(worker.said("set aside")) == len(list(folder.glob("*.damaged"))) == bool(cut)


def test_a_newer_record_is_left_alone(server, host, folder):
    owner, heir = host(server).start(), host(server).start()
    (folder / RECORD).write_text(newer := '{"format": 2}')
    crash(owner)
    assert "format 2" in heir.says("cannot take over") and heir.status()["phase"] == "standby"
    heir.finish()
    code, message = host(server).ask("start")
    assert code == ERR_CONFIG and "newer version" in message
    assert (folder / RECORD).read_text() == newer


@pytest.mark.parametrize("verb", ["register", "register_body"])
@pytest.mark.unix
def test_many_starts_share_their_syncs_and_an_idle_beat_writes_nothing(verb, server, host, folder):
    worker = host(server, flags=())
    for number in range(1000):
        worker.do(verb, f"once-{number}")
    worker.start().do("accept_and_leave", 1000 if verb == "register" else 0)
    until(
        lambda: (
            all(entry["ackToken"] for beat in server.beats[-1:] for entry in beat.body["processes"])
            and server.beats
        )
    )
    worker.more_beats(2)
    before = worker.ask("syncs")[0], (folder / RECORD).stat().st_mtime_ns
    worker.more_beats(2)
    assert before == (worker.ask("syncs")[0], (folder / RECORD).stat().st_mtime_ns)
    assert before[0] < 100
