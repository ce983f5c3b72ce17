"""Output under pressure. src/output/tests.rs has the rules in detail."""

import re
import time
from email.utils import formatdate
from itertools import pairwise

import pytest

from harness import SHUT_DOWN, TOKEN, until
from harness.devcore import Devcore
from harness.programs import OK
from harness.server import always, by_name, hang, hang_up, order, status, through


def test_a_flood_in_an_outage_is_bounded_marked_and_spares_a_quiet_run(stack, server, puppet):
    # A state file would make each beat slower than the last, which pacing takes for a queue.
    devcore = stack.enter_context(Devcore())
    server.answer = through(devcore)
    host = puppet(server, flags=(), prompt_reports="on").start("quiet", "loud")
    for name in ("quiet", "loud"):
        devcore.command(name, "running")
        host.accept(name)
    server.answer = status(503)
    before = host.proc_status("VmHWM")
    host.do("fail", "quiet", "the reason")
    host.do("write_numbered", "loud", 200_000, 1000)
    assert host.proc_status("VmHWM") - before < 16 * 1024

    server.answer = through(devcore)
    until(lambda: host.counter("linesQueued") == 0, seconds=90)
    assert devcore.messages("quiet") == ["the reason"]
    notices = [
        re.search(r"(\d+) lines dropped", text) for text in devcore.messages("loud", "error")
    ]
    dropped, kept = (
        sum(int(n[1]) for n in notices),
        list(map(int, devcore.messages("loud", "info"))),
    )
    assert dropped == host.counter("linesDropped") == 200_000 - len(kept)
    assert kept == sorted(kept) and kept[-1] == 199_999


def test_behind_a_64_kb_limit_all_lines_and_commands_arrive(devcore, server, puppet):
    server.answer, server.body_limit = through(devcore), 64_000
    host = puppet(server).start("loud", bodies=["other"])
    devcore.command("loud", "running")
    host.accept("loud")
    host.do("write_numbered", "loud", 5000, 100)
    devcore.start("other")
    devcore.stop("other")
    assert host.counter("linesQueued") > 0
    host.do("complete", "loud")
    host.do("shutdown", -1)
    assert list(map(int, devcore.messages("loud"))) == list(range(5000))
    assert len(host.said("warning")) == 1


def test_nothing_is_sent_without_a_run_id_or_with_capture_off(server, puppet):
    for run_id, capture in [(None, "on"), (7, "off")]:
        server.answer = always(order("a", "running", 1, run_id))
        host = puppet(server, capture_console=capture).start("a")
        assert host.accept("a") == (run_id or 0)
        host.do("write_numbered", "a", 1, 1)
        host.do("fail", "a", "private")
        host.finish()
    assert not any("logs" in beat.body for beat in server.beats)


def test_lines_keep_the_id_that_their_run_began_with(server, puppet):
    host = puppet(server).start("once")
    host.accept("once")
    server.answer = always(order("once", "running", 2, run_id=2000))
    assert server.reports("once", "running", 2)["runId"] == 2000
    host.do("write_numbered", "once", 1, 1)
    host.finish()
    assert [line["runId"] for b in server.beats for line in b.body.get("logs", [])] == [1000]


def test_output_that_a_shutdown_could_not_deliver_is_counted_aloud(devcore, puppet):
    host = puppet(devcore).start("a")
    devcore.command("a", "running")
    host.accept("a")
    devcore.kill()
    host.do("write_numbered", "a", 3, 1)
    host.finish()
    assert host.says("had not confirmed").endswith(": 3")
    devcore.up()


@pytest.mark.parametrize("refusal", [status(403), status(500), hang, hang_up])
def test_a_line_that_is_always_refused_costs_only_itself(refusal, devcore, server, puppet):
    forward = through(devcore)
    server.answer = lambda it: (refusal if b"DROP" in it.beat.raw else forward)(it)
    host = puppet(server, request_timeout="500ms").start("a", "b")
    for name in "ab":
        devcore.command(name, "running")
        host.accept(name)
    for name, text in [("a", "before"), ("a", "DROP TABLE"), ("a", "after"), ("b", "beside")]:
        host.do("write", name, text)
    until(lambda: host.counter("linesSent") == 3 and not host.counter("linesQueued"))
    before, notice, after = devcore.messages("a")
    assert (before, after, devcore.messages("b")) == ("before", "after", ["beside"])
    assert "1 line dropped" in notice and host.says('dropped a line of process "a"')
    for beat, following in pairwise(server.beats):
        assert b"DROP" not in beat.raw or following.raw == beat.raw or "logs" not in following.body


def test_a_core_that_takes_time_gets_the_floor_and_no_extra_beats(puppet):
    with Devcore(flags=["--row-cost", "1ms"]) as devcore:
        host = puppet(devcore, output_share=5, prompt_reports="on").start("a")
        devcore.command("a", "running")
        host.accept("a")
        began = time.monotonic()
        host.do("write_numbered", "a", 5000, 100)
        sent = until(lambda: (lines := host.counter("linesSent")) >= 300 and lines)
        # The floor alone is twice the share, so each interval has one batch of it.
        assert sent % 100 == 0 and sent <= 100 * ((time.monotonic() - began) / 0.93 + 1)


def test_a_shutdown_with_no_time_for_the_backlog_sends_each_runs_end(puppet):
    with Devcore(flags=["--row-cost", "1ms"]) as devcore:
        host = puppet(devcore).start("a", "b")
        for name in "ab":
            devcore.command(name, "running"), host.accept(name)
            host.do("write_numbered", name, 20_000, 5)
        host.do("fail", "a", "the reason"), host.do("complete", "b")
        host.do("shutdown", 3000)
        for name, last in [("a", "the reason"), ("b", "19999")]:
            lines = devcore.messages(name)
            [notice] = [line for line in lines if "dropped: the shutdown" in line]
            numbered = [line for line in lines if line.isdigit()]
            assert lines[-1] == last and numbered == sorted(set(numbered))
            assert len(numbered) + int(notice.split()[1]) == 20_000
        assert host.counter("linesQueued") == 0 and host.said("the shutdown dropped")


@pytest.mark.parametrize("is_a_date", [False, True])
def test_a_gateways_retry_after_times_the_final_beat(is_a_date, server, puppet):
    host = puppet(server, heartbeat_interval="1h").start()
    host.connects()

    def busy(exchange):
        when = formatdate(time.time() + 3, usegmt=True) if is_a_date else "2"
        exchange.send(429, "", **{"Retry-After": when})

    server.script = [busy]
    host.do("shutdown", 20_000)
    _, refused, again = server.beats
    assert again.at - refused.at >= 1.9


def test_a_retry_after_beyond_the_budget_is_not_waited_for(server, puppet):
    host = puppet(server, heartbeat_interval="1h").start()
    host.connects()
    server.answer = status(429, **{"Retry-After": "3600"})
    host.do("shutdown", 1_000_000)
    assert len(server.beats) == 2 and host.said("did not answer the last beat")


def test_the_last_states_are_tried_for_as_long_as_core_is_only_slow(server, puppet):
    host = puppet(server, heartbeat_interval="1h", request_timeout="1100ms").start()
    host.connects()
    server.script = [hang] * 5
    host.do("shutdown", 60_000)
    assert len(server.beats) == 7 and not host.said("did not answer the last beat")


@pytest.mark.glibc
def test_a_host_that_traps_floating_point_faults_lives(server, puppet):
    def quicker_with_output(exchange):
        time.sleep(0 if "logs" in exchange.beat.body else 0.05)
        by_name(exchange)

    server.answer = quicker_with_output
    host = puppet(server, prompt_reports="on")
    host.do("trap_floats"), host.start("once").accept("once")
    host.do("write_numbered", "once", 1000, 10)
    until(lambda: host.counter("linesSent") == 1000)
    host.finish()


def test_a_shutdown_sends_the_last_states_first_and_insists(server, puppet):
    host = puppet(server, heartbeat_interval="1h").start("once")
    host.accept("once")
    host.do("write_numbered", "once", 1000, 100)
    host.do("request_shutdown")
    assert host.ask("wait_stop", "once", 30_000)[0] == OK
    host.do("fail", "once", "the reason")
    server.script = [status(503), hang_up, by_name]
    earlier = len(server.beats)
    assert host.ask("shutdown", -1)[0] == OK
    final = server.beats[earlier:]
    assert ["logs" in beat.body for beat in final[:4]] == [False, False, False, True]
    assert final[2].entry("once")["currentState"] == "failed"
    assert server.messages("once")[999:] == ["999".zfill(100), SHUT_DOWN, "the reason"]


@pytest.mark.parametrize("dead", [status(503), hang])
def test_a_dead_core_does_not_hold_up_a_shutdown_without_a_budget(dead, server, puppet):
    host = puppet(server, heartbeat_interval="1h", request_timeout="1s").start("once")
    host.accept("once")
    host.do("fail", "once", "never heard")
    server.answer = dead
    earlier = len(server.beats)
    assert host.ask("shutdown", -1)[0] == OK
    assert 2 <= len(server.beats[earlier:]) <= 4


def test_the_token_is_masked_in_lines_and_in_a_failure(devcore, puppet):
    host = puppet(devcore).start("a")
    devcore.command("a", "running")
    host.accept("a")
    host.do("write", "a", f"TOKEN=\x1b[1m{TOKEN[:5]}\x1b[0m{TOKEN[5:]}")
    host.do("fail", "a", f"Bearer {TOKEN} was refused")
    host.finish()
    assert devcore.messages("a") == ["TOKEN=[redacted]", "Bearer [redacted] was refused"]


@pytest.mark.parametrize("is_old_token_refused", [False, True])
def test_a_token_from_a_file_is_masked_before_and_after_a_rotation(
    is_old_token_refused, server, puppet, tmp_path
):
    file, refused = tmp_path / "token", []
    server.answer = lambda it: (status(401) if it.headers["Authorization"] in refused else by_name)(
        it
    )
    file.write_text(TOKEN)
    host = puppet(server, core_token="", core_token_file=file).start("once")
    host.accept("once")
    host.do("write", "once", f"before {TOKEN}")
    until(lambda: host.counter("linesSent") == 1)

    file.write_text("syn_rotated\n")
    host.do("write", "once", f"after {TOKEN} syn_rotated")
    if is_old_token_refused:
        refused.append(f"Bearer {TOKEN}")
    until(lambda: host.counter("linesSent") == 2)
    assert server.messages("once") == ["before [redacted]", "after [redacted] [redacted]"]
    assert not any(b"syn_" in beat.raw for beat in server.beats)


def test_the_token_in_use_stays_masked_however_often_its_file_changes(server, puppet, tmp_path):
    file = tmp_path / "token"
    file.write_text(TOKEN)
    host = puppet(server, core_token="", core_token_file=file).start("once")
    host.accept("once")
    for number in range(1, 10):
        file.write_text(f"syn_rotated_{number}")
        host.do("write", "once", f"{TOKEN} syn_rotated_{number}")
        until(lambda sent=number: host.counter("linesSent") == sent)
    assert server.messages("once") == ["[redacted] [redacted]"] * 9
