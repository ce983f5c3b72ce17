import contextlib
import http.client
import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import RELEASE, ROOT, TOKEN, until
from harness.devcore import Devcore
from harness.docs import commands
from harness.programs import Program, build

HEARTBEAT = "/api/v1/workers/heartbeat"


def entry(name="a", state="idle", token=0, **changes):
    return {"name": name, "type": "endless", "currentState": state, "ackToken": token} | changes


def beat(devcore, *entries, **changes):
    body = {"workerName": "w", "heartbeatInterval": 60, "processes": entries} | changes
    return devcore.request("POST", HEARTBEAT, body)


def test_only_health_needs_no_token(devcore):
    assert devcore.request("GET", "/api/health", token="wrong")[0] == 200
    assert devcore.request("GET", "/api/processes", token="wrong")[0] == 401
    assert devcore.request("POST", HEARTBEAT, {}, token="wrong")[0] == 401
    assert b"development only" in devcore.kill()[1]
    devcore.up()


@pytest.mark.parametrize(
    ("entries", "changes", "code"),
    [
        ([entry(" "), entry(type="odd"), entry(state=None)], {}, 400),
        ([entry(), entry("b", token="1")], {}, 400),
        ([entry()], {"heartbeatInterval": 5.0}, 400),
        ([entry()], {"heartbeatInterval": 0}, 400),
        ([entry()], {"workerName": ""}, 500),
    ],
)
def test_a_bad_beat_changes_nothing(devcore, entries, changes, code):
    assert beat(devcore, *entries, **changes)[0] == code
    assert devcore.processes() == []


def test_replies_are_escaped_as_cores_are(devcore):
    names = [f"<{number:02}&>" for number in range(50)]
    _, reply = beat(devcore, *map(entry, reversed(names)))
    assert b"\\u003c00\\u0026\\u003e" in reply
    assert [answer["name"] for answer in json.loads(reply)["processes"]] == names


def test_lines_are_ordered_and_bad_or_repeated_ones_dropped(devcore):
    beat(devcore, entry())
    devcore.command("a", "running")
    good = {
        "processName": "a",
        "runId": devcore.process("a")["runId"],
        "timestamp": "2026-01-01T00:00:00.250Z",
        "source": "stdout",
        "level": "info",
        "sequence": 9,
        "message": "dropped",
    }
    changes = [
        {"sequence": 2, "message": "two"},
        {"sequence": 1, "message": "one"},
        {"sequence": 2},
        {"sequence": 0},
        {"message": " "},
        {"runId": None},
        {"level": "warning"},
        {"timestamp": "2026-01-01T00:00:00"},
    ]
    assert beat(devcore, entry(), logs=[good | change for change in changes])[0] == 200
    assert devcore.cli("logs", "a").stdout.splitlines() == [
        "2026-01-01T00:00:00.250Z stdout one",
        "2026-01-01T00:00:00.250Z stdout two",
    ]


def test_the_command_line(devcore):
    beat(devcore, entry())
    beat(devcore, entry(), workerName="other")
    for arguments, complaint in [
        (["start", "a"], "--worker"),
        (["stop", "b"], 'no process is named "b"'),
        (["logs", "a", "--worker", "w"], "started 0 times"),
        (["list", "--token", "wrong"], "401"),
    ]:
        refused = devcore.cli(*arguments)
        assert refused.returncode == 1 and complaint in refused.stderr
    assert devcore.cli("start", "a", "--worker", "w").returncode == 0
    assert devcore.cli("list").stdout.splitlines() == [
        "WORKER  PROCESS  TYPE     STATE  NOTE",
        "other   a        endless  idle",
        "w       a        endless  idle   start pending",
    ]
    assert json.loads(devcore.cli("list", "--json").stdout) == devcore.processes()


def test_a_state_file_of_format_1_opens_whole(tmp_path):
    with Devcore(shutil.copy(ROOT / "tests/data/devcore-format-1.json", tmp_path)) as devcore:
        process = devcore.process("a")
        assert (process["desiredState"], process["desiredToken"]) == ("stopping", 2)
        assert (process["currentState"], process["ackToken"]) == ("running", 1)
        assert devcore.messages("a") == ["hello"]


@pytest.mark.parametrize("content", ["notes", '{"format": 2, "core": []}'])
def test_a_foreign_state_file_is_left_alone(devcore, tmp_path, content):
    state = tmp_path / "foreign"
    state.write_text(content)
    refused = devcore.cli("serve", "--port", "0", "--state", state)
    assert refused.returncode == 1 and str(state) in refused.stderr
    assert state.read_text() == content


def test_an_idle_beat_saves_nothing_and_what_cannot_be_saved_is_undone(devcore):
    beat(devcore, entry())
    before = devcore.processes()
    draft = devcore.state.with_suffix(".json.new")
    draft.mkdir()
    assert beat(devcore, entry())[0] == 200
    route = f"/api/processes/{before[0]['id']}/desired-state"
    assert devcore.request("PUT", route, {"desiredState": "running"})[0] == 500
    assert beat(devcore, entry(state="failed"))[0] == 500
    assert devcore.processes() == before
    draft.rmdir()
    assert json.loads(beat(devcore, entry())[1])["processes"][0]["desiredToken"] == 0


def test_a_share_of_beats_can_be_made_to_fail():
    with Devcore(flags=["--fail-share", "30%", "--fail-status", "429"]) as devcore:
        codes = [beat(devcore, entry())[0] for _ in range(200)]
        assert set(codes) == {200, 429} and 40 < codes.count(429) < 80
        devcore.command("a", "running")


def test_beats_take_their_latency_and_turns_at_the_writer():
    with Devcore(flags=["--latency", "100ms", "--row-cost", "10MS"]) as devcore:
        began, entries = time.monotonic(), [entry(str(number)) for number in range(10)]
        with ThreadPoolExecutor() as pool:
            codes = list(pool.map(lambda _: beat(devcore, *entries)[0], range(4)))
        assert codes == [200] * 4 and time.monotonic() - began >= 0.1 + 4 * 0.1


def test_a_beat_and_a_command_give_up_on_a_busy_writer_after_five_seconds():
    def first_refusal(send):
        """Requests succeed until the long beat has the writer."""

        def try_once():
            began = time.monotonic()
            code, text = send()
            return code >= 300 and (code, text, time.monotonic() - began)

        return until(try_once, "a refusal")

    with ThreadPoolExecutor() as pool, Devcore(flags=["--row-cost", "1ms"]) as devcore:
        beat(devcore, entry())
        route = f"/api/processes/{devcore.process('a')['id']}/desired-state"
        pool.submit(beat, devcore, *(entry(str(number)) for number in range(20_000)))
        senders = [
            lambda: beat(devcore, entry()),
            lambda: devcore.request("PUT", route, {"desiredState": "running"}),
        ]
        for code, text, seconds in pool.map(first_refusal, senders):
            assert code == 500 and b"database is locked" in text and 5 <= seconds < 8


def test_a_later_beat_can_overtake_one_that_waits_for_the_writer():
    def send(devcore, name):
        connection = http.client.HTTPConnection("127.0.0.1", devcore.port, timeout=30)
        body = {"workerName": name, "heartbeatInterval": 60, "processes": [entry()]}
        connection.request(
            "POST", HEARTBEAT, json.dumps(body), {"Authorization": f"Bearer {TOKEN}"}
        )
        return connection

    # Beats come three times as fast as they are written, and a queue would keep their order.
    with Devcore(flags=["--row-cost", "60ms"]) as devcore:
        names, connections = [f"{number:02}" for number in range(20)], []
        for name in names:
            connections.append(send(devcore, name))
            time.sleep(0.02)
        for connection in connections:
            with contextlib.closing(connection):
                assert connection.getresponse().status == 200
        by_id = sorted(devcore.processes(), key=lambda process: process["id"])
        written = [process["workerName"] for process in by_id]
        assert sorted(written) == names and written != names


def test_the_manuals_fleet(tmp_path):
    [script] = commands("docs/devcore.md")
    (tmp_path / "worker").symlink_to(build("examples-c/worker.c", flags=()))
    options = {"PATH": f"{RELEASE}:{os.environ['PATH']}", "FLEET_SIZE": 3, "FLEET_SECONDS": 2}
    with (
        Devcore(flags=["--row-cost", "150us"]) as devcore,
        Program(["bash", "-ec", script], cwd=tmp_path, **devcore.settings, **options) as shell,
    ):
        shell.succeeds()
        tickers = [process for process in devcore.processes() if process["name"] == "ticker"]
        assert [len(process["executionIds"]) for process in tickers] == [1, 1, 1]
        assert "fleet-3" in shell.stdout and "running" not in shell.stdout
