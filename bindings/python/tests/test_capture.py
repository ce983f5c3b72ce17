"""What a job prints or logs reaches its run, once."""

import io
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from libsynapsys import Synapsys, bind, open_output

SET_UP = "logging.basicConfig(level=logging.INFO, format='%(message)s')"


@pytest.mark.parametrize(("before", "after"), [(SET_UP, ""), ("", SET_UP)])
def test_records_arrive_once_whenever_logging_was_set_up(before, after, core, script):
    program = script(f"""
        @worker.progressive
        def job():
            logging.debug("unwanted")
            logging.info("%d%% done", 50)
            apart = logging.getLogger("apart")
            apart.propagate = False
            apart.error("oh no")
        {before}
        worker.start()
        {after}
        print("ready")
        worker.run_forever()
    """)
    program.prints("ready")
    core.start("job", then="idle")
    program.terminate()
    lines = [(line["level"], line["message"]) for line in core.lines("job")]
    assert lines == [("info", "INFO root: 50% done"), ("error", "ERROR apart: oh no")]
    assert program.said("50% done") == ["50% done"] and program.said("oh no") == ["oh no"]


def test_every_way_of_writing_reaches_the_run_and_the_console(core, script):
    program = script("""
        @worker.progressive
        def job():
            print("print", "é")
            sys.stdout.writelines(f"line {n}\\n" for n in (1, 2))
            sys.stdout.buffer.write(memoryview(b"bytes\\n"))
            sys.stdout.buffer.writelines([b"more ", b"bytes\\n"])
            print("warning", file=sys.stderr)
            raise KeyError("boom")
        print("outside")
        worker.run_forever()
    """)
    core.start("job", then="failed")
    program.terminate()
    printed = ["print é", "line 1", "line 2", "bytes", "more bytes"]
    assert core.messages("job", "info") == printed
    assert program.stdout.splitlines() == ["outside", *printed]
    assert core.messages("job", "error")[0] == "warning"
    # The library's own message comes from another thread, so at no fixed place.
    on_stderr = [line for line in program.stderr.splitlines() if not line.startswith("[Synapsys]")]
    assert on_stderr == core.messages("job", "error")


def test_concurrent_runs_never_mix(core, worker):
    together = threading.Barrier(2)

    def chatter(name):
        for _ in range(200):
            together.wait()
            print(name, name, sep="-")

    worker.register_progressive(lambda: chatter("a"), name="a")
    worker.register_progressive(lambda: chatter("b"), name="b")
    worker.start()
    core.command("a", "running")
    core.start("b", then="idle")
    core.settles("a", "idle")
    worker.stop()
    assert (core.messages("a"), core.messages("b")) == (["a-a"] * 200, ["b-b"] * 200)


def test_helpers_can_write_to_the_run(core, worker):
    @worker.progressive
    def job():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(bind(print), "pool").result()
            pool.submit(print, "not bound").result()
        helper = threading.Thread(target=bind(logging.Logger("app").warning), args=["thread"])
        helper.start()
        helper.join()
        with open_output() as out, open_output("stderr") as err:
            subprocess.run("echo child; echo oops >&2", shell=True, stdout=out, stderr=err)

    job()
    worker.start()
    core.start("job", then="idle")
    assert core.messages("job", "info") == ["pool", "WARNING app: thread", "child"]
    assert core.messages("job", "error") == ["oops"]


def test_a_forked_pool_can_write_to_the_run(core, script):
    script("""
        import multiprocessing
        @worker.progressive
        def job():
            fork = multiprocessing.get_context("fork")
            with open_output() as out, fork.Pool(1, os.dup2, (out.fileno(), 1)) as pool:
                pool.map(print, ["from the pool"])
        worker.run_forever()
    """)
    core.start("job", then="idle")
    assert core.messages("job") == ["from the pool"]


def test_everything_is_restored_when_the_last_worker_stops(core, worker):
    def patched():
        return sys.stdout, sys.stderr, logging.Logger.callHandlers

    before = patched()
    with Synapsys(worker_name="private", capture_console=False, **core.settings):
        assert patched() == before
    with Synapsys(worker_name="other", **core.settings):
        worker.start()
    assert patched() != before and isinstance(sys.stdout, io.TextIOBase)
    worker.stop()
    assert patched() == before


def test_a_stream_put_on_top_is_kept_and_causes_no_repeats(core, worker, monkeypatch):
    class OnTop:
        def __init__(self, below):
            self.write = below.write

    monkeypatch.setattr(sys, "stdout", sys.stdout)
    worker.register_progressive(lambda: print("once"), name="a")
    with worker:
        sys.stdout = on_top = OnTop(sys.stdout)
    assert sys.stdout is on_top
    with worker:
        core.start("a", then="idle")
    assert core.messages("a") == ["once"]
