"""A failure's reason, from the C API to Core. src/run/tests.rs has the other ways to give one."""

import json

import pytest

from harness import TOKEN, until


@pytest.mark.parametrize("inside", ["\x1b[1m", "\x1b[3D", "\x1b]0;title\x07", "\x08", "\r"])
def test_every_word_arrives_and_the_token_shows_nowhere(inside, devcore, puppet, tmp_path):
    host = puppet(devcore, state_dir=tmp_path).start("job")
    devcore.command("job", "running")
    host.accept("job")
    host.do("fail", "job", f"first\rsecond {TOKEN[:6]}{inside}{TOKEN[6:]} third")
    assert until(lambda: devcore.messages("job")) == ["first", "second [redacted] third"]
    summary = "first second [redacted] third"
    assert host.says("failed: ").endswith(summary)
    assert host.status()["processes"][0]["lastOutcome"]["reason"] == summary
    host.finish()
    [record] = tmp_path.glob("*.record")
    assert summary in record.read_text() and TOKEN[6:] not in record.read_text()


def test_a_recorded_reason_with_escapes_arrives_whole(devcore, puppet, tmp_path):
    first = puppet(devcore, state_dir=tmp_path).start("job")
    devcore.command("job", "running")
    first.accept("job")
    devcore.kill()
    first.do("fail", "job", "placeholder")
    [record] = tmp_path.glob("*.record")
    until(lambda: '"unsent":true' in record.read_text())
    first.process.kill()
    first.exit_code()
    older = f"first\x1b[1G second\x08\x08 {TOKEN[:6]}\x1b[0m{TOKEN[6:]}"
    record.write_text(record.read_text().replace('"placeholder"', json.dumps(older)))

    devcore.up()
    second = puppet(devcore, state_dir=tmp_path).start("job")
    [line] = until(lambda: devcore.messages("job"))
    assert line.endswith("the run failed: first second [redacted]")
    assert second.status()["processes"][0]["lastOutcome"]["reason"] == "first second [redacted]"
