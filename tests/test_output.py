"""Output under pressure. src/output/tests.rs has the rules in detail."""

import re

from harness import until
from harness.server import always, order, through


def test_a_flood_in_an_outage_is_bounded_marked_and_spares_a_quiet_run(devcore, puppet):
    host = puppet(devcore, flags=(), prompt_reports="on").start("quiet", "loud")
    for name in ("quiet", "loud"):
        devcore.command(name, "running")
        host.accept(name)
    devcore.kill()
    before = host.proc_status("VmHWM")
    host.do("fail", "quiet", "the reason")
    host.do("write_numbered", "loud", 200_000, 1000)
    assert host.proc_status("VmHWM") - before < 16 * 1024

    devcore.up()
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
