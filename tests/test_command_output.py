"""What a job of the `synapsys` command prints: terminals, and the command's own copies."""

import json
import subprocess

from harness import until


def test_a_tty_is_heard_line_by_line_and_to_its_end(devcore, serve):
    kinds = "test -t 1 && echo 1; test -t 2 || echo 2"
    jobs = {
        "buffers": {"command": "(echo polled; sleep 600) | grep p", "tty": "Yes"},
        "ends": {"command": f"{kinds}; seq 3 20000; printf end", "tty": True},
    }
    daemon = serve(jobs)
    devcore.start("buffers")
    until(lambda: devcore.messages("buffers") == ["polled"])
    devcore.stop("buffers")
    devcore.command("ends", "running")
    daemon.prints("ends: end\n")
    assert daemon.stdout.split("\n")[1:] == [*(f"ends: {n}" for n in [*range(1, 20001), "end"]), ""]


def test_prefixes(devcore, serve):
    name = "a\x1b[2J"
    daemon = serve({name: {"command": "echo 1"}, "json": {"command": "echo {}", "prefix": False}})
    devcore.start(name, then="idle"), devcore.start("json", then="idle")
    daemon.terminate()
    assert daemon.stdout == "a\\u{1b}[2J: 1\n{}\n" and "\x1b" not in daemon.stderr


def test_a_long_line_is_one_local_line(devcore, serve):
    daemon = serve({"a": {"command": "head -c 3000000 /dev/zero | tr '\\0' x; echo; echo b"}})
    devcore.start("a", then="idle")
    daemon.terminate()
    assert daemon.stdout == f"a: {'x' * 3_000_000}\na: b\n"


def test_long_lines_of_two_jobs_and_two_streams_do_not_mix(devcore, serve):
    line = json.dumps({"text": "x" * 100_000})
    script = f"echo '{line}' >$$; for n in 1 2 3 4; do cat $$; done & cat $$ $$ $$ $$ >&2; wait"
    job = {"command": script, "prefix": False}
    one_stream = ["sh", "-c", 'exec "$@" 2>&1', "-"]
    daemon = serve({"a": job, "b": job}, one_stream, capture_console="no", log_level="error")
    devcore.command("a", "running"), devcore.command("b", "running")
    until(lambda: daemon.stdout.count("\n") >= 16)
    assert daemon.stdout.splitlines() == [line] * 16


def test_a_blocked_stdout_holds_up_no_job_and_is_counted(devcore, serve):
    daemon = serve({"a": {"command": "seq 2000000"}}, stdout=subprocess.PIPE, capture_console="no")
    devcore.start("a", then="idle")
    daemon.process.terminate()
    *lines, last = daemon.process.stdout.read().decode().splitlines()
    dropped = [int(it.split()[1]) for it in [*lines, last] if "dropped" in it]
    assert dropped and sum(dropped) + len(lines) + 1 - len(dropped) == 2_000_000
