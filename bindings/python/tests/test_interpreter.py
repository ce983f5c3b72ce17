"""The GIL, signals, exit and fork: each in an interpreter of its own."""

import signal
import sys
from pathlib import Path

import pytest

from harness import ROOT, SHUT_DOWN, until
from harness.programs import Program
from harness.server import Server

LOOP = """
        @worker.endless(on_stop=lambda: print("hook"))
        def loop(stop):
            print("began")
            stop.wait()
"""


def test_beats_go_on_while_the_gil_is_held(script):
    with Server() as server:
        code = "import ctypes; worker.start(); print('holding'); ctypes.PyDLL(None).getchar()"
        program = script(code, **server.settings)
        program.prints("holding")
        server.next_beats(3)
        program.send_line()
        program.succeeds()


def test_an_ordinary_beat_wakes_no_python_thread(script):
    with Server() as server:
        program = script("worker.start(), input()", **server.settings)

        def switches():
            tasks = Path(f"/proc/{program.process.pid}/task").glob("*/status")
            native = ("synapsys-beat", "synapsys-store")
            texts = [it for it in map(Path.read_text, tasks) if it.split()[1] not in native]
            return [text[text.index("voluntary_ctxt") :] for text in texts]

        server.next_beats(3)
        before = switches()
        server.next_beats(2)
        assert len(before) == 3 and switches() == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_run_forever_shuts_down_cleanly(number, core, script):
    program = script(f"{LOOP}\n        worker.run_forever(); print('returned')")
    core.start("loop")
    program.prints("began")
    program.process.send_signal(number)
    program.succeeds()
    assert program.stdout.split() == ["began", "hook", "returned"] and program.stderr == ""
    assert core.process("loop")["currentState"] == "idle"


@pytest.mark.parametrize("ending", ["worker.stop()", "pass", "asyncio.run(worker.stop_async())"])
def test_ctrl_c_interrupts_a_shutdown_that_would_take_an_hour(ending, core, script):
    program = script(
        f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        worker.register_endless(lambda: time.sleep(3600), name="deaf")
        worker.start()
        input()
        {ending}
        """,
        shutdown_timeout="1h",
    )
    core.start("deaf")
    program.send_line()
    core.settles("deaf", "stopping")
    program.process.send_signal(signal.SIGINT)
    assert program.exit_code() == (0 if ending == "pass" else -signal.SIGINT)


def test_ctrl_c_interrupts_a_health_check_that_would_take_an_hour(script):
    with Server() as server:
        server.health = None
        settings = {"fail_fast": "yes", "request_timeout": "1h", **server.settings}
        program = script("worker.run_forever()", **settings)
        until(lambda: server.health_checks)
        program.process.send_signal(signal.SIGINT)
        program.succeeds()


@pytest.mark.parametrize(("before", "call"), [("stop", "start"), ("start", "stop")])
def test_ctrl_c_at_any_step_leaves_a_worker_that_stops_and_starts(before, call, script):
    program = script(
        f"""
        import faulthandler, itertools

        def interrupt(frame, event, function):
            global left
            # Where Python runs a signal's handler. Entering a `with` is Python's to guard.
            left -= event == "call" or event == "c_return" and function.__name__ != "__enter__"
            if left < 0:
                raise KeyboardInterrupt

        for step in itertools.count():
            faulthandler.dump_traceback_later(20, exit=True)
            worker, left = Synapsys(), step
            worker.register_endless(lambda: None, name="job")
            worker.{before}()
            try:
                sys.setprofile(interrupt)
                worker.{call}()
                sys.setprofile(None)
            except KeyboardInterrupt:
                pass
            worker.stop()
            assert worker.start().is_started
            worker.stop(0)
            if left >= 0:
                break
        print(step)
        """,
        log_level="silent",
    )
    program.succeeds(90)
    assert int(program.stdout) > 10


@pytest.mark.parametrize(("ending", "code"), [("", 0), ("sys.exit(3)", 3), ("1 / 0", 1)])
def test_an_exit_without_stop_still_stops_jobs_and_tells_core(ending, code, core, script):
    program = script(f"""{LOOP}
        @worker.endless
        async def coroutine():
            await asyncio.Event().wait()
        worker.start()
        input()
        {ending}
    """)
    core.start("loop")
    core.start("coroutine")
    program.prints("began")
    program.send_line()
    assert program.exit_code() == code
    assert [process["currentState"] for process in core.processes()] == ["idle", "idle"]
    assert core.messages("loop") == ["began", "hook", SHUT_DOWN]


@pytest.mark.parametrize("ending", ["", "worker.stop()"])
def test_a_job_that_prints_through_the_exit_crashes_nothing(ending, core, script):
    program = script(
        f"""
        @worker.endless
        def deaf(stop):
            stop.wait()
            while True:
                print("still here")
                print("and here", file=sys.stderr)
        worker.start()
        input()
        {ending}
        """,
        shutdown_timeout="300ms",
        PYTHONUNBUFFERED="",  # Only buffered streams have the lock.
    )
    core.start("deaf")
    program.send_line()
    program.succeeds()


def test_a_forked_child_finds_the_worker_inert_and_can_start_it(core, script):
    program = script(
        f"""{LOOP}
        console = sys.stdout
        worker.start()
        input()
        if not os.fork():
            assert not worker.is_started and sys.stdout is console
            worker.stop()
            sys.exit()
        assert os.wait()[1] == 0
        print("the first child has gone")
        input()
        if not os.fork():
            worker.register_progressive(lambda: print("in the child"), name="child")
            with worker:
                input()
            sys.exit()
        assert os.wait()[1] == 0 and worker.is_started
        """,
        prompt_reports="off",
        state_dir="off",  # Otherwise the second child would stand by.
    )
    core.start("loop")
    program.send_line()
    program.prints("the first child has gone")
    assert core.process("loop")["currentState"] == "running" and "hook" not in program.stdout
    program.send_line()
    core.start("child", then="idle")
    assert core.messages("child") == ["in the child"]
    program.send_line()
    program.succeeds()


def test_the_example(core):
    example = [sys.executable, ROOT / "bindings/python/examples/worker.py"]
    with Program(example, prompt_reports="on", **core.settings) as program:
        core.start("report", then="idle")
        core.start("ticker")
        until(lambda: core.messages("ticker"))
        program.terminate()
    assert core.messages("report") == ["page 3 of 3"]
