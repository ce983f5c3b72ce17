"""What `conform` cannot see of the checklist: offers, unknown states, messages, resent output."""

import json
import socket
from itertools import pairwise
from statistics import median

from harness import TOKEN, until
from harness.programs import ERR_UNREACHABLE, OK, TIMEOUT
from harness.server import always, hang, hang_up, order, through


def test_a_beat_names_the_worker_and_every_process(server, puppet):
    puppet(server, core_url=f"{server.url}/prefix/").start("a", bodies=["b"])
    for beat in server.next_beats(3):
        assert beat.path == "/prefix/api/v1/workers/heartbeat"
        assert beat.headers["Authorization"] == f"Bearer {TOKEN}"
        assert beat.headers["Content-Type"] == "application/json"
        assert beat.body == {
            "workerName": "test",
            "framework": "c",
            "host": socket.gethostname(),
            "heartbeatInterval": 1,
            "processes": [
                {"name": "a", "type": "progressive", "currentState": "idle", "ackToken": 0},
                {"name": "b", "type": "endless", "currentState": "idle", "ackToken": 0},
            ],
        }


def test_beats_keep_the_declared_interval(server, puppet):
    puppet(server, heartbeat_interval="2s").start("a")
    beats = server.next_beats(6)
    # Core allows no grace. The median leaves out a beat that a busy machine held up.
    assert 1.9 < median(b.at - a.at for a, b in pairwise(beats)) < 2
    assert beats[0].body["heartbeatInterval"] == 2


def test_a_start_is_acknowledged_only_once_accepted(server, puppet):
    run_id = 2**63 - 1
    server.answer = always(order("a", "running", 1, run_id) | {"new": {"field": [1.5]}})
    host = puppet(server).start("a")
    host.says("has waited a whole interval")
    assert [beat.entry("a")["ackToken"] for beat in server.next_beats(2)] == [0, 0]
    assert len(host.said("has waited")) == 1
    assert host.accept("a") == run_id
    # The first of these may have been encoded already.
    entry = server.next_beats(2)[1].entry("a")
    assert (entry["currentState"], entry["ackToken"], entry["runId"]) == ("running", 1, run_id)


def test_a_later_stop_withdraws_an_offer(devcore, puppet):
    host = puppet(devcore).start("a")
    devcore.command("a", "running")
    until(lambda: host.status()["processes"][0]["startOffered"])
    devcore.stop("a")
    assert host.ask("accept", "a", 0)[0] == TIMEOUT


def test_a_desired_state_that_is_none_draws_one_warning(server, puppet):
    server.answer = always(order("a", "failed", 1))
    host = puppet(server).start("a")
    server.next_beats(3)
    assert len(host.said('"failed" is not a state')) == 1


def test_failed_lasts_until_the_next_start(devcore, puppet):
    host = puppet(devcore).start("a")
    devcore.command("a", "running")
    host.accept("a")
    host.do("fail", "a", "disk full")
    devcore.settles("a", "failed")
    assert devcore.messages("a", "error") == ["disk full"]
    devcore.stop("a", then="failed")
    devcore.command("a", "running")
    host.accept("a")
    host.do("complete", "a")
    devcore.settles("a", "idle")


def test_a_process_in_an_unknown_state_is_left_out(server, puppet):
    host = puppet(server).start("a", "b")
    host.do("known", "a", 0)
    assert [entry["name"] for entry in server.next_beats(2)[1].body["processes"]] == ["b"]
    host.do("known", "a", 1)
    server.reports("a", "idle", 0)


def test_timeouts(server, puppet, stack):
    server.answer = hang
    puppet(server, request_timeout="200ms").start().says("timed out after 200ms")

    full = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
    stack.enter_context(socket.create_connection(full.getsockname()))
    url = f"http://127.0.0.1:{full.getsockname()[1]}"
    host = puppet(server, core_url=url, connect_timeout="200ms", request_timeout="1h", fail_fast=1)
    code, message = host.ask("start")
    assert code == ERR_UNREACHABLE and url in message and "connect-timeout" in message


def test_t2_a_stop_that_outlasts_an_interval_is_not_delivered_again(devcore, puppet):
    host = puppet(devcore).start("a")
    devcore.command("a", "running")
    host.accept("a")
    host.do("hook", "a")
    devcore.stop("a", then="stopping")
    host.more_beats(3)
    assert devcore.process("a")["currentState"] == "stopping"
    assert host.ask("hook_calls")[0] == len(host.said("asked to stop")) == 1

    devcore.command("a", "running")
    host.more_beats(2)
    assert host.ask("accept", "a", 0)[0] == TIMEOUT and devcore.process("a")["ackToken"] == 2
    host.do("complete", "a")
    host.accept("a")
    devcore.settles("a", "running")
    host.finish()


def test_t3_core_killed_mid_command(devcore, server, puppet):
    server.answer = through(devcore)
    host = puppet(server).start("job", bodies=["loop"])
    devcore.start("loop")

    def kill_before_the_acknowledgement(exchange):
        if exchange.beat.entry("job")["ackToken"] == 0:
            return through(devcore)(exchange)
        devcore.kill()
        server.answer = hang_up

    server.answer = lambda exchange: kill_before_the_acknowledgement(exchange) or hang_up(exchange)
    devcore.command("job", "running")
    host.accept("job")
    host.do("write_numbered", "job", 2, 1)
    host.do("complete", "job")
    until(lambda: host.counter("failedBeats") >= 2)

    devcore.up()
    assert devcore.process("job")["desiredState"] == "running"
    server.answer = through(devcore)
    devcore.settles("job", "idle")
    devcore.settles("loop", "running")
    host.more_beats(2)
    assert host.ask("accept", "job", 0)[0] == TIMEOUT
    assert len(host.said("started")) == 2 and not host.said("stopped")
    assert devcore.messages("job") == ["0", "1"]
    host.finish()


def test_t4_core_accepts_the_rest_of_a_batch(devcore, server, puppet):
    def spoil_one(exchange):
        beat = exchange.beat.body
        beat["processes"][0]["currentState"] = "asleep"
        exchange.send(*devcore.request("POST", exchange.path, beat))

    server.answer = spoil_one
    host = puppet(server).start(bodies=["spoilt", "sound"])
    devcore.start("sound")
    assert [process["name"] for process in devcore.processes()] == ["sound"]
    host.finish()


def test_t4_the_worker_accepts_the_rest_of_a_reply(devcore, server, puppet):
    def spoil_one(exchange):
        reply = json.loads(devcore.request("POST", exchange.path, exchange.beat.raw)[1])
        reply["processes"][0]["desiredToken"] = "one"
        reply["processes"].insert(0, order("a stranger", "running", 1))
        exchange.send(200, reply)

    server.answer = spoil_one
    host = puppet(server).start(bodies=["a spoilt", "sound"])
    devcore.command("a spoilt", "running")
    devcore.start("sound")
    assert devcore.process("a spoilt")["currentState"] == "idle"
    assert len(host.said("malformed")) == 1
    assert host.ask("shutdown", -2)[0] == OK
