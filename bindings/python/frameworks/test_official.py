"""Each row of the manual's table of differences, run on both packages."""

import json
import sys
import textwrap

import pytest

from harness import until
from harness.programs import Program
from harness.server import Server, always, order

# Each script runs with `worker` ready, and ends by calling `see` with what it found.
PRELUDE = """
import asyncio, importlib, json, logging, os, sys, threading, time
sdk = importlib.import_module(sys.argv[1])
def see(value):
    os.write(1, f"\\nSAW {json.dumps(value)}\\n".encode())
def refuses(call):
    try:
        call()
    except Exception:
        return True
    return False
def wait(condition):
    while not condition():
        time.sleep(0.01)
def ended():
    wait(lambda: worker.processes[0].ack_token)
    wait(lambda: worker.processes[0].current_state in ("idle", "failed"))
    return worker.processes[0].current_state
worker, steps = sdk.Synapsys(), []
"""
STOPPED = """
    def job(stop):
        stop.wait()
        time.sleep(0.3)
        steps.append("body")
    worker.register_{}(job, name="again", on_stop=lambda: steps.append("hook"))
    worker.start()
    wait(lambda: len(steps) >= 2)
    see(steps[:2])
"""
ROWS = {
    "the default logger": (
        """
        logging.basicConfig(level="INFO")
        logging.root.handlers[0].addFilter(lambda record: see(record.name))
        worker.start()
        """,
        "basamento_synapsys",
        "libsynapsys",
    ),
    "on_stop, endless": (STOPPED.format("endless"), ["hook", "body"], ["hook", "body"]),
    "on_stop, progressive": (STOPPED.format("progressive"), ["body", "hook"], ["hook", "body"]),
    "child tasks": (
        """
        async def job():
            steps.append(asyncio.create_task(asyncio.sleep(600)))
        async def main():
            worker.register_progressive(job, name="once")
            async with worker:
                await asyncio.to_thread(ended)
                see(steps[0].cancelled())
        asyncio.run(main())
        """,
        False,
        True,
    ),
    "sys.exit(0)": (
        "worker.register_progressive(lambda: sys.exit(0), name='once')\n"
        "worker.start(), see(ended())",
        "failed",
        "idle",
    ),
    "cut short": (
        """
        worker.register_progressive(lambda stop: (steps.append(1), stop.wait()), name="once")
        worker.start(), wait(lambda: steps), worker.stop()
        see(worker.processes[0].current_state)
        """,
        "idle",
        "failed",
    ),
    "a duration of 5": ("see(refuses(lambda: sdk.Synapsys(shutdown_timeout=5)))", False, True),
    "exit without stop": (
        """
        import atexit
        @worker.endless
        def once(stop):
            steps.append(1), stop.wait(), see("stopped")
        atexit.register(see, "abandoned")
        worker.start()
        wait(lambda: steps)
        """,
        "abandoned",
        "stopped",
    ),
    "registering after start": (
        "worker.start(); see(refuses(lambda: worker.register_endless(lambda: 0, name='a')))",
        True,
        False,
    ),
    "a generator": (
        "see(refuses(lambda: worker.register_endless(lambda: (yield), name='a')))",
        False,
        True,
    ),
    "start after stop": (
        """
        worker.register_progressive(lambda: 1 / 0, name="once")
        worker.start(), ended(), worker.stop()
        worker.register_progressive(lambda: 0, name="other")
        see(worker.processes[0].current_state)
        """,
        "failed",
        "idle",
    ),
    "config": (
        "see(sdk.Synapsys(core_url='http://Core:80').config['core_url'])",
        "http://Core:80",
        "http://core",
    ),
    "a password or a query": (
        "urls = 'http://a:b@localhost:1', 'http://localhost:1?a'\n"
        "see([refuses(lambda: sdk.Synapsys(core_url=it).start()) for it in urls])",
        [True, True],
        [True, True],
    ),
    "a long name": (
        "see(refuses(lambda: worker.register_endless(lambda: 0, name='a' * 256)))",
        False,
        True,
    ),
}
PACKAGES = ["basamento_synapsys", "libsynapsys"]


@pytest.fixture
def server(stack):
    return stack.enter_context(Server())


@pytest.fixture
def run(server, stack):
    def run(package, code, **settings):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), package]
        return stack.enter_context(Program(command, **server.settings | settings))

    return run


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize("row", ROWS)
def test_what_a_program_sees(row, package, run):
    program = run(package, ROWS[row][0])
    saw = until(lambda: [it for it in program.stdout.splitlines() if it.startswith("SAW ")])
    assert json.loads(saw[0][4:]) == ROWS[row][1 + PACKAGES.index(package)]


@pytest.mark.parametrize("package", PACKAGES)
def test_connections_and_output(package, run, server):
    code = """
        def job():
            logging.warning("logged")
            for number in range(150):
                print(number)
        worker.register_progressive(job, name="once")
        logging.basicConfig()
        worker.start(), input()
    """
    run(package, code)
    first = until(lambda: [beat for beat in server.beats if beat.body.get("logs")])[0].body["logs"]
    found = len(first), "logged" in first[0]["message"], len(server.connections) == 1
    assert found == ((100, True, True) if package == "libsynapsys" else (100, False, False))


@pytest.mark.parametrize("package", PACKAGES)
def test_beats_with_the_gil_held_and_during_stop(package, run, server):
    server.answer = always(order("a", "running", 1))
    code = """
        import ctypes
        worker.register_endless(lambda: (steps.append(1), time.sleep(600)), name="a")
        worker.start(), wait(lambda: steps), see("holding")
        ctypes.PyDLL(None).sleep(3), see("stopping"), worker.stop(), see("done")
    """
    program, counts = run(package, code, shutdown_timeout="4s"), []
    for step in ("holding", "stopping", "done"):
        program.prints(step)
        counts.append(len(server.beats))
    is_ours = package == "libsynapsys"
    assert (counts[1] - counts[0] >= 2, counts[2] - counts[1] >= 3) == (is_ours, is_ours)


@pytest.mark.parametrize("package", PACKAGES)
def test_proxy_variables(package, run, server, stack):
    proxy = stack.enter_context(Server())
    # Ours spares loopback, as Python's own urllib would not.
    url = "http://core.invalid" if package == "libsynapsys" else server.url
    run(package, "worker.start(), input()", core_url=url, HTTP_PROXY=proxy.url)
    until(lambda: proxy.beats or server.beats)
    assert bool(proxy.beats) == (package == "libsynapsys")
