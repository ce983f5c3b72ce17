"""A Core, or something in front of it, that misbehaves."""

import json
import time

import pytest

from harness import TOKEN, until
from harness.programs import DNS_FAILS, DNS_HANGS, ERR_CONFIG
from harness.server import Server, always, by_name, hang, order, status


@pytest.mark.parametrize("refusal", [401, 403, 302])
def test_a_rotated_token_costs_no_beat_and_no_run(refusal, server, puppet, tmp_path):
    file, valid = tmp_path / "token", [TOKEN]

    def check_token(exchange):
        if exchange.headers["Authorization"] == f"Bearer {valid[0]}":
            return by_name(exchange)
        exchange.send(refusal, exchange.headers["Authorization"].encode())

    server.answer = check_token
    host = puppet(server, core_token="", core_token_file="token", cwd=tmp_path)
    code, message = host.ask("start")
    assert code == ERR_CONFIG and "core-token-file" in message
    file.write_text(f"\ufeff {TOKEN}\r\n")
    host.start(bodies=["once"])
    server.reports("once", "running", 1)

    host.do("chdir", "/")
    file.write_text("syn_rotated\n")
    valid[0] = "syn_rotated"
    host.more_beats(3)
    assert host.counter("failedBeats") == 0

    file.write_text("")
    valid[0] = "syn_third_one"
    host.says("core-token-file is empty; keeping the old token")
    file.write_text("syn_third_one")
    host.says("is back")
    server.reports("once", "running", 1)
    assert "syn_" not in host.stderr and "syn_" not in host.do("status")


def test_one_connection_is_kept_and_an_idle_close_costs_no_beat(server, puppet):
    host = puppet(server, fail_fast="yes").start()
    host.more_beats(3)
    assert len(server.connections) == 1

    def answer_then_close(exchange):
        by_name(exchange)
        exchange.close_connection = True

    def answer_then_time_out(exchange):
        by_name(exchange)
        until(lambda: host.counter("beats") == len(server.beats))
        exchange.send(408, b"idle for too long", Connection="close")

    server.script = [answer_then_close, answer_then_close, answer_then_time_out]
    until(lambda: len(server.connections) == 4)
    host.more_beats(2)
    assert host.counter("failedBeats") == 0 and len(server.connections) == 4


@pytest.mark.parametrize("failure", [status(503), status(200, "<html>")])
def test_a_connection_is_dropped_after_a_failed_beat(failure, server, puppet):
    server.script = [by_name, failure]
    puppet(server).start().says("is back")
    assert len(server.connections) == 2


@pytest.mark.parametrize("waits", [False, True])
def test_bytes_that_nobody_asked_for_are_not_taken_for_a_reply(waits, server, puppet):
    def answer_twice(exchange):
        stray = json.dumps({"processes": [order("a", "running", 1)]}).encode()
        head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n"
        replies = [head % 16 + b'{"processes":[]}', head % len(stray) + stray]
        if waits:
            exchange.wfile.write(replies.pop(0))
            until(lambda: answered)
        exchange.wfile.write(b"".join(replies))

    answered, server.script = [], [answer_twice]
    host = puppet(server, heartbeat_interval="2s")
    host.start(bodies=["a"]).connects()
    answered.append(True)
    host.more_beats(2)
    assert len(server.connections) == 2 and not host.said("started")


@pytest.mark.parametrize("cue", ["a failure", "age"])
def test_a_name_that_moves_is_followed_and_a_failed_lookup_keeps_the_address(
    cue, server, puppet, stack
):
    moved = stack.enter_context(Server(address=("127.0.0.2", server.port)))
    host = puppet(server, core_url=f"http://core.invalid:{server.port}").start()
    host.connects()
    host.do("dns_host", 2)
    if cue == "age":
        host.do("uptime_step", 300)
    else:
        server.answer = status(502)
    moved.next_beats(2)

    failed = host.counter("failedBeats")
    for connections, mode in enumerate([DNS_FAILS, DNS_HANGS], start=2):
        host.do("dns", mode)
        moved.close_connections()
        until(lambda count=connections: len(moved.connections) == count)
        host.more_beats(1)
    assert host.counter("failedBeats") == failed


def trickle(exchange):
    exchange.begin(200, **{"Content-Length": 10**6})
    while True:
        exchange.wfile.write(b" ")
        time.sleep(0.05)


def endless(exchange):
    exchange.begin(200, **{"Transfer-Encoding": "chunked"})
    while True:
        exchange.wfile.write(b"10000\r\n" + b" " * 0x10000 + b"\r\n")


def promise_a_terabyte(exchange):
    exchange.begin(200, **{"Content-Length": 10**12})


def nested(exchange):
    exchange.send(200, b'{"processes":[' + b"[" * 4_000_000 + b"]" * 4_000_000 + b"]}")


def junk_entries(exchange):
    exchange.send(200, b'{"processes":[' + b"1," * 8_000_000 + b"1]}")


@pytest.mark.parametrize(
    ("answer", "timeout", "words"),
    [
        (trickle, "500ms", "timed out"),
        (endless, "1h", "larger than 16 MiB"),
        (promise_a_terabyte, "1h", "larger than 16 MiB"),
        (nested, "1h", "nested"),
        (junk_entries, "1h", "malformed"),
    ],
)
def test_a_hostile_reply_costs_one_beat_and_bounded_memory(answer, timeout, words, server, puppet):
    server.script = [answer]
    host = puppet(server, flags=(), request_timeout=timeout).start(bodies=["once"])
    server.reports("once", "running", 1)
    assert words in host.said("warning")[0]
    assert host.proc_status("VmHWM") < 48 * 1024


@pytest.mark.parametrize("resync", [False, True])
def test_a_reset_database_is_explained_once(resync, devcore, puppet):
    host = puppet(devcore, resync_tokens=resync, prompt_reports="on").start(bodies=["a", "b"])
    for name in "ab":
        devcore.start(name)
        devcore.stop(name)
    devcore.kill()
    devcore.state.unlink()
    devcore.up()
    assert "resync-tokens" in host.says("reset")
    host.more_beats(3)
    devcore.command("a", "running")
    host.more_beats(3)
    assert devcore.process("a")["currentState"] == ("running" if resync else "idle")
    assert len(host.said("reset")) == 1


def test_prompt_reports_do_not_wait_for_the_interval(server, puppet):
    host = puppet(server, heartbeat_interval="1h", prompt_reports="on").start("once")
    host.accept("once")
    server.reports("once", "running", 1)
    host.do("write_numbered", "once", 3000, 1000)
    # The first batch is of 32 KiB, so this takes several beats.
    until(lambda: host.counter("linesSent") > 300)
    host.do("fail", "once", "why")
    server.reports("once", "failed", 1)


def test_prompt_reports_are_at_most_five_a_second(server, puppet):
    began = time.monotonic()
    puppet(server, heartbeat_interval="1h", prompt_reports="on").start(bodies=["again"])
    until(lambda: len(server.beats) > 10)
    # The first extra beat may go at once.
    assert server.beats[10].at - began >= 9 * 0.2


def test_an_identical_reply_is_obeyed_once_the_worker_has_changed(server, puppet):
    server.answer = always(order("late", "running", 1))
    host = puppet(server).start()
    host.more_beats(2)
    host.do("register_body", "late")
    server.reports("late", "running", 1)


def test_the_test_server_lets_no_failed_assertion_pass(puppet):
    def doubt(exchange):
        assert exchange.beat.body["workerName"] == "someone else"

    with pytest.raises(AssertionError, match="someone else"), Server() as server:
        server.script = [doubt]
        puppet(server).start().connects()


def test_a_process_that_comes_back_obeys_an_entry_that_has_not_changed(server, puppet):
    server.answer = always(order("a", "running", 3), order("b", "idle", 0))
    host = puppet(server, prompt_reports="on").start("a", "b")
    host.accept("a"), host.do("complete", "a")
    host.more_beats(2)
    host.do("remove", "a")
    until(lambda: len(host.status()["processes"]) == 1)
    host.do("register", "a")
    host.accept("a")
    server.reports("a", "running", 3)


def test_a_wrong_path_prefix_gets_the_same_words_at_the_start_and_later(server, puppet):
    page = "\n<!doctype html>"
    server.health_page, server.answer = page.encode(), status(200, page)
    words = "the reply is a web page, not Core's API (check core-url)"
    assert puppet(server, fail_fast="yes").ask("start")[1].endswith(words)
    assert puppet(server).start().says("no heartbeat").endswith(words)


@pytest.mark.parametrize(
    ("character", "words"), [("\u00a0", "no-break space"), ("\u200b", "not ASCII")]
)
def test_an_invisible_character_in_a_token_is_named(character, words, server, puppet, tmp_path):
    token, file = f"syn_one{character}two", tmp_path / "token"
    file.write_text(token)
    for settings in ({"core_token": token}, {"core_token": "", "core_token_file": file}):
        code, message = puppet(server, **settings).ask("start")
        assert code == ERR_CONFIG and words in message and "syn_one" not in message


@pytest.mark.parametrize("failure", [status(503), status(200, "{}"), hang])
def test_a_failed_beat_closes_its_socket_without_waiting_for_the_next(failure, server, puppet):
    server.script = [failure]
    host = puppet(server, heartbeat_interval="1h", request_timeout="1s").start()
    host.says("no heartbeat")
    until(lambda: server.connections[0].fileno() == -1, "the worker to hang up")
