"""Forks, threads, exits, and what else belongs to the application."""

import asyncio
import io
import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT, SHUT_DOWN, until
from harness.programs import Program
from harness.server import Server, always, order, status
from libsynapsys import Synapsys, SynapsysStartupError, outside_run


def test_pools_in_a_job_have_the_usual_signal_handlers(core, script):
    program = script("""
        import multiprocessing, signal, warnings
        warnings.simplefilter("ignore")
        @worker.progressive
        def job():
            for _ in range(20):
                with multiprocessing.get_context("fork").Pool(4) as pool:
                    assert pool.apply(signal.getsignal, [signal.SIGTERM]) == signal.SIG_DFL
                    assert not pool.apply(signal.pthread_sigmask, [signal.SIG_BLOCK, []])
        worker.run_forever()
    """)
    core.start("job", then="idle")
    program.terminate()


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_the_pool_recipe(method, core, stack, tmp_path):
    recipe = (ROOT / "bindings/python/examples/pool.py").read_text()
    choice = f"    import multiprocessing; multiprocessing.set_start_method({method!r})\n"
    (tmp_path / "pool.py").write_text(recipe.replace("    worker = ", f"{choice}    worker = "))
    command = [sys.executable, tmp_path / "pool.py"]
    stack.enter_context(Program(command, prompt_reports="on", PYTHONUNBUFFERED="", **core.settings))
    core.start("report", then="idle")
    assert core.messages("report") == ["page 3 of 3"]


@pytest.mark.parametrize("has_thread", [False, True])
def test_at_exit_jobs_stop_after_the_applications_threads_and_before_executors(
    has_thread, core, script
):
    program = script(f"""
        import threading
        from concurrent.futures import ThreadPoolExecutor
        idle_pool = ThreadPoolExecutor()
        idle_pool.submit(int)
        @worker.endless
        def job(stop):
            threading.Thread(target=stop.wait, daemon=False).start()
            with ThreadPoolExecutor() as pool:
                pool.submit(stop.wait)
                print("began")
                while not stop.wait(0.01):
                    pool.submit(int).result()
        def application():
            threading.main_thread().join()
            print("alone")
            input()
            print(worker.processes[0].current_state)
        worker.start()
        input()
        if {has_thread}:
            threading.Thread(target=application).start()
    """)
    core.start("job")
    program.prints("began")
    program.send_line()
    if has_thread:
        program.prints("alone")
        program.send_line()
    program.succeeds()
    assert program.stdout.split() == ["began", "alone", "running"][: 1 + 2 * has_thread]
    assert core.messages("job") == ["began", SHUT_DOWN] and program.stderr == ""


def test_a_child_of_a_fork_that_python_missed_exits_at_once(script):
    script(
        """
        import atexit, ctypes, threading
        worker.start()
        if not ctypes.PyDLL(None).fork():
            assert not worker.is_started
            # The exit hooks alone: without a GIL, Python's own exit waits for the lost threads.
            threading._shutdown()
            atexit._run_exitfuncs()
            os._exit(0)
        assert os.wait()[1] == 0
        """,
        shutdown_timeout="1h",
    ).succeeds()


def test_under_pytest_a_worker_that_is_never_stopped_exits_quietly(tmp_path):
    # The job's end is logged at exit, when pytest has closed the handler's stream.
    (tmp_path / "test_it.py").write_text(
        "import logging, sys, threading, libsynapsys\n"
        "def test_it():\n"
        "    logging.getLogger().addHandler(logging.StreamHandler(sys.stderr))\n"
        "    logging.getLogger().setLevel(logging.INFO)\n"
        "    worker, began = libsynapsys.Synapsys(), threading.Event()\n"
        "    worker.register_endless(lambda stop: began.set() or stop.wait(), name='once')\n"
        "    worker.start()\n"
        "    began.wait()\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
    with Server() as server, Program(command, cwd=tmp_path, **server.settings) as program:
        program.succeeds()
        # The messages about the start can come while pytest is not capturing.
        start = ('[Synapsys] worker "test" reports to', '[Synapsys] process "once" started')
        assert [line for line in program.stderr.splitlines() if not line.startswith(start)] == []


def test_only_the_applications_own_records_complain_of_a_closed_stream(core, capsys):
    class Closing(io.TextIOWrapper):
        def write(self, text):
            self.close()

    seen, logger = [], logging.Logger("closed", logging.INFO)
    logger.addHandler(logging.StreamHandler(Closing(io.BytesIO())))
    logger.addHandler(last := logging.Handler())
    last.emit = seen.append
    with Synapsys(worker_name="w", logger=logger, **core.settings):
        until(lambda: seen, "the message about the start")
        assert "Logging error" not in capsys.readouterr().err
        logger.info("the application's")
        assert "Logging error" in capsys.readouterr().err


@pytest.mark.parametrize("way", ["owned", "outside", "unowned"])
def test_a_shared_clients_background_task(way, core, worker, caplog):
    tasks = []

    async def keep_alive():
        await asyncio.Event().wait()

    @worker.progressive(own_tasks=way != "unowned")
    async def job():
        if way == "outside":
            with outside_run():
                tasks.append(asyncio.create_task(keep_alive()))
        else:
            tasks.append(asyncio.create_task(keep_alive(), name="the client's"))

    async def main():
        async with worker:
            await asyncio.to_thread(core.start, "job", "idle")
        return tasks[0].cancelled()

    assert asyncio.run(main()) == (way == "owned")
    named = [text for text in caplog.messages if "the client's" in text and "keep_alive" in text]
    assert len(named) == (way == "owned")


def test_a_shared_pool_that_a_job_used_first_stays_the_applications(core, worker, stack):
    pool = stack.enter_context(ThreadPoolExecutor(1))
    worker.register_endless(
        lambda stop: (pool.submit(int).result(), print("job"), stop.wait()), name="a"
    )
    worker.start()
    core.start("a")
    until(lambda: core.messages("a"))
    pool.submit(print, "application").result()
    core.stop("a")
    assert core.messages("a") == ["job"]


def test_a_start_with_no_thread_is_tried_again(core, worker, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    worker.start()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        worker.register_endless(lambda stop: stop.wait(), name="a")
        core.command("a", "running")
        until(lambda: core.process("a")["currentState"] == "failed")
        assert core.process("a")["ackToken"] == 0
    core.settles("a", "running")


def test_a_job_fails_though_stderr_is_a_full_pipe(core, script, stack):
    reader, writer = os.pipe()
    stack.callback(os.close, reader)
    stack.callback(os.close, writer)
    code = "worker.register_progressive(lambda: {}['x' * 99_999], name='a'); worker.run_forever()"
    script(code, stderr=writer)
    core.start("a", then="failed")


def test_messages_for_a_blocked_logger_are_bounded():
    release, seen = threading.Event(), []
    logger = logging.Logger("stuck")
    logger.addFilter(lambda record: seen.append(record.getMessage()) or (release.wait() and False))
    with Server() as server:
        settings = {"heartbeat_interval": "1s", "prompt_reports": True, **server.settings}
        worker = Synapsys(worker_name="w", logger=logger, **settings)
        for number in range(500):
            worker.register_progressive(lambda: 0, name=f"again-{number}")
        worker.register_progressive(release.set, name="last")
        marker = '[Synapsys] process "last" started'
        with worker:
            until(lambda: sum(it.ack_token for it in worker.processes) > 11_000, seconds=200)
            server.answer = always(order("last", "running", 1))
            until(lambda: marker in seen)
    # Ahead of those that waited come the one that blocked, and the count.
    assert "messages were dropped" in seen[1] and seen.index(marker) < 2 + 10_000


def test_stop_ends_a_start_that_waits_for_core():
    with Server() as server, ThreadPoolExecutor() as pool:
        server.health = None
        worker = Synapsys(worker_name="w", fail_fast=True, request_timeout="1h", **server.settings)
        starting = pool.submit(worker.start)
        until(lambda: server.health_checks)
        worker.stop("1h")
        assert isinstance(starting.exception(), SynapsysStartupError)


def test_the_environment_is_fixed_by_the_constructor(worker, monkeypatch):
    monkeypatch.setenv("SYNAPSYS_HOST", "late")
    monkeypatch.setenv("SYNAPSYS_ENABLED", "false")
    settings = worker.start().status()["settings"]
    assert settings["host"] == worker.config["host"] != "late" and settings["enabled"]


def test_status_tells_that_core_refuses_a_started_worker():
    with Server() as server, Synapsys(worker_name="w", **server.settings) as worker:
        until(lambda: worker.status()["connected"])
        server.answer = status(401)
        worker.stop()
        until(lambda: worker.start().status()["lastError"])
        assert worker.is_started and "401" in worker.status()["lastError"]


def test_after_stop_follows_the_body_and_a_process_can_be_removed(core, worker):
    hooks = {"on_stop": lambda: print("on"), "after_stop": lambda: print("after")}
    worker.register_progressive(lambda: 0, name="quick", **hooks)
    worker.register_progressive(lambda stop: stop.wait() and print("body"), name="slow", **hooks)
    worker.start()
    core.start("quick", then="idle")
    core.start("slow")
    worker.remove("slow")
    core.stop("slow")
    # The hook and the body print at once, so their words may share a line, as on the console.
    *earlier, last = core.messages("slow")
    assert "".join(earlier) in ("onbody", "bodyon") and last == "after"
    assert core.messages("quick") == []
    until(lambda: len(worker.processes) == 1)
