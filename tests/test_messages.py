"""What the library says, and when it keeps quiet."""

import pytest

from harness import TOKEN, until
from harness.programs import ERR_UNREACHABLE, TIMEOUT
from harness.server import always, hang_up, order, status


def test_a_healthy_life_has_a_line_for_each_turn_and_no_more(devcore, puppet):
    host = puppet(devcore).start("job", bodies=["loop"])
    devcore.start("loop")
    devcore.stop("loop")
    devcore.command("job", "running")
    host.accept("job")
    host.do("fail", "job", f"cannot use {TOKEN}")
    host.finish()
    summary, *rest = host.stderr.splitlines()
    assert summary.startswith(f'[Synapsys] worker "test" reports to {devcore.url} every 1s')
    assert rest == [
        '[Synapsys] process "loop" started',
        '[Synapsys] process "loop" was asked to stop',
        '[Synapsys] process "loop" stopped',
        '[Synapsys] process "job" started',
        '[Synapsys] error: process "job" failed: cannot use [redacted]',
    ]


def test_an_outage_is_one_warning_and_one_line_when_it_ends(devcore, puppet):
    devcore.kill()
    host = puppet(devcore).start()
    host.more_beats(3)
    assert host.status()["lastError"] == "connection refused" and not host.status()["connected"]
    devcore.up()
    host.connects()
    host.finish()
    assert host.stderr.splitlines()[1:] == [
        f"[Synapsys] warning: no heartbeat to Core at {devcore.url}: connection refused",
        f"[Synapsys] Core at {devcore.url} is back",
    ]


def test_each_new_cause_is_named_without_the_token(server, puppet):
    server.script = [
        hang_up,
        status(401, f"no such token:\n{TOKEN}\x1b[2J"),
        status(401, "still no"),
        status(307, Location=f"{server.url}/elsewhere"),
        status(200, "\x1f", **{"Content-Encoding": "gzip"}),
        status(307, Location=f"/login?next={TOKEN}"),
        status(502, "x" * 100_000),
        status(200, "{}"),
    ]
    host = puppet(server).start()
    host.says("is back")
    causes = [line.split(": ", 2)[2] for line in host.said("warning")]
    assert causes[0].startswith("the connection broke")
    assert causes[1:] == [
        "HTTP 401 Unauthorized: no such token: [redacted]\\u{1b}[2J (check core-token)",
        f"HTTP 307 Temporary Redirect to {server.url}/elsewhere (redirects are not followed; "
        "set core-url to the final address)",
        "the reply is compressed, though the request asked for identity",
        "HTTP 307 Temporary Redirect to /login?next=[redacted] (redirects are not followed; "
        "set core-url to the final address)",
        f"HTTP 502 Bad Gateway: {'x' * 200}...",
        'the reply is not JSON with a "processes" array (check core-url)',
    ]
    assert not any("elsewhere" in beat.path for beat in server.beats)
    assert {beat.headers["Accept-Encoding"] for beat in server.beats} == {"identity"}


def test_the_level_filters_and_a_missing_token_warns(server, puppet):
    for level, count in [("warning", 1), ("silent", 0)]:
        host = puppet(server, log_level=level, core_token="").start()
        host.finish()
        assert len(host.stderr.splitlines()) == len(host.said("core-token")) == count
    assert "Authorization" not in server.beats[0].headers


def test_fail_fast_checks_health_without_the_token_and_can_be_tried_again(server, puppet):
    server.health = 503
    host = puppet(server, fail_fast="yes")
    code, message = host.ask("start")
    assert code == ERR_UNREACHABLE and server.url in message and "503" in message
    assert not server.beats and not host.stderr
    server.health = 200
    host.start().connects()
    assert [check["Authorization"] for check in server.health_checks] == [None, None]
    host.finish()


def test_a_shutdown_applies_no_command_names_stragglers_and_sends_a_final_beat(server, puppet):
    host = puppet(server).start("once-deaf", bodies=["once-good", "late"])
    host.accept("once-deaf")
    until(lambda: len(host.said("started")) == 2)
    host.do("request_shutdown")
    server.answer = always(order("late", "running", 1))
    server.next_beats(2)
    host.do("write_numbered", "once-deaf", 1, 1)
    assert host.ask("shutdown", 4000)[0] == TIMEOUT
    final = {entry["name"]: entry["currentState"] for entry in server.beats[-1].body["processes"]}
    assert final == {"once-deaf": "stopping", "once-good": "idle", "late": "idle"}
    assert server.messages("once-deaf") == ["0"]
    assert "once-deaf" in host.says("left running") and len(host.said("warning")) == 1
    host.finish()


def test_fail_fast_sees_through_a_web_page(server, puppet):
    server.health_page = b"\n<!doctype html>"
    host = puppet(server, fail_fast="yes")
    for wrong in (status(200, "<html>"), status(404, "not found"), status(401, "<html>login")):
        server.script = [wrong]
        code, message = host.ask("start")
        assert code == ERR_UNREACHABLE and "(check core-url)" in message
    server.script = [status(400, "heartbeatInterval must be positive")]
    host.start().connects()
    assert [beat.raw for beat in server.beats[:4]] == [b"{}"] * 4


def test_settings_that_are_probably_mistakes_draw_warnings(server, puppet, tmp_path):
    (tmp_path / "token").write_text(f'"{TOKEN}"\n')
    mistakes = {
        "worker_name": "'\"w\"'",
        "ca_fiel": "ca.pem",
        "core_token_file": tmp_path / "token",
    }
    host = puppet(server, core_token="", log_level="warn", **mistakes).start()
    host.finish()
    assert len(host.said("inside quotes")) == 2 and TOKEN not in host.stderr
    assert "did you mean SYNAPSYS_CA_FILE?" in host.says("SYNAPSYS_CA_FIEL")


def test_a_worker_that_is_off_says_so_and_checks_nothing(server, puppet):
    host = puppet(server, enabled="false", core_url="changeme", ca_file="/nonexistent").start()
    host.finish()
    assert len(host.stderr.splitlines()) == len(host.said("is off")) == 1


def test_a_twin_is_reported_once(server, puppet):
    server.answer = always(order("a", "idle", 5))
    host = puppet(server).start("a")
    server.reports("a", "idle", 5)
    assert not host.said("warning")
    for token in (6, 7):
        server.answer = always(order("a", "idle", token))
        server.reports("a", "idle", token)
    host.finish()
    assert len(host.said("another worker probably has this name")) == 1


def test_a_refusal_that_breaks_off_within_the_token_shows_none_of_it(server, puppet):
    def break_off(exchange):
        head = "HTTP/1.1 401 No\r\nContent-Length: 100\r\n\r\n"
        exchange.wfile.write(f"{head}not {TOKEN[:-1]}".encode())
        exchange.close_connection = True

    server.answer = break_off
    assert puppet(server).start().says("no heartbeat").endswith(": not (check core-token)")


@pytest.mark.parametrize("key", ["core-token-file", "ca-file", "client-key-file"])
def test_a_file_in_utf16_is_to_be_saved_as_utf8(key, server, pki, puppet, tmp_path):
    text = f"{TOKEN}\n" if "token" in key else (pki / "ca.pem").read_text()
    orders = ["utf-16-le", "utf-16-be"]
    contents = [(mark + text).encode(order) for mark in ["", "\ufeff"] for order in orders]
    contents.append(text.encode() + "appended\r\n".encode("utf-16-le"))
    identity = {"client_cert_file": pki / "client.pem", "client_key_file": pki / "client.key"}
    host = puppet(server, core_token="", **identity)
    host.do("set", key, tmp_path / "file")
    for content in contents:
        (tmp_path / "file").write_bytes(content)
        message = host.ask("start")[1]
        assert key in message and message.endswith("is in UTF-16; save it as UTF-8")
