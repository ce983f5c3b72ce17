import subprocess
import time
from pathlib import Path

import pytest

from harness import ROOT, SHUT_DOWN
from harness.programs import SANITIZERS, WARNINGS, build, cases
from harness.server import by_name

WRAPPER = "tests/cpp/wrapper.cpp"
CUT_SHORT = "cut short by the worker's shutdown"
# Each case's lines at Core: (info, error).
OUTPUT = {
    "host_run_processes_suit_an_event_loop": ([SHUT_DOWN], [CUT_SHORT]),
    "a_job_that_polls_is_cut_short": ([SHUT_DOWN], [CUT_SHORT]),
    "a_job_whose_callback_is_called_is_cut_short": ([SHUT_DOWN], [CUT_SHORT]),
    "cpp20_a_job_with_a_token_is_cut_short": ([SHUT_DOWN], [CUT_SHORT]),
    "an_exception_is_a_failure": ([], ["boom"]),
    "any_exception_is_a_failure": ([], ["an exception that is not a std::exception"]),
    "a_status_is_a_failure": ([], ["the body returned 3"]),
    "streams_reach_core_and_go_bad_after_the_run": (["once 3e8", "both"], ["oops"]),
    "stop_callbacks_are_scoped_and_may_be_many": ([], ["a stop callback threw: oops"]),
}
RUNS = [
    (standard, case)
    for standard in ("c++17", "c++20")
    for case in sorted({*cases(WRAPPER), *OUTPUT})
    if standard == "c++20" or not case.startswith("cpp20")
]


def slowly(exchange):
    time.sleep(0.5)
    by_name(exchange)


@pytest.mark.parametrize(("standard", "case"), RUNS)
def test_wrapper(standard, case, server, launch):
    if case == "an_event_loop_is_told_when_to_begin":
        server.script = [by_name, slowly]
    launch(server, build(WRAPPER, flags=(*SANITIZERS, f"-std={standard}")), case).succeeds()
    assert (server.messages("once", "info"), server.messages("once", "error")) == OUTPUT.get(
        case, ([], [])
    )


@pytest.mark.parametrize("standard", ["c++17", "c++20"])
def test_the_header_compiles_cleanly_on_its_own(standard):
    strict = [*WARNINGS, "-Wconversion", "-Wshadow", f"-std={standard}"]
    command = ["c++", "-xc++", *strict, f"-I{ROOT}/include", "-fsyntax-only", "-"]
    assert subprocess.run(command, input=b"#include <synapsys.hpp>\n").returncode == 0


def test_the_header_compiles_after_the_macros_of_qt_and_xlib():
    source = b"""
        #define forever for (;;)
        #define emit
        #define slots
        #define signals public
        #define Bool int
        #define Status int
        #define None 0L
        #define Success 0
        #include <synapsys.hpp>
        void qts_still_works() { forever {} }
        constexpr auto ours = synapsys::no_timeout;
        #undef forever
        static_assert(synapsys::forever.ms() == ours.ms());
    """
    command = ["c++", "-xc++", "-std=c++17", *WARNINGS, f"-I{ROOT}/include", "-fsyntax-only", "-"]
    assert subprocess.run(command, input=source).returncode == 0


@pytest.mark.unix
def test_the_examples_bodies_have_no_signal_blocked(devcore, launch):
    worker = launch(devcore, build("examples-cpp/worker.cpp"), prompt_reports="on")
    devcore.start("ticker")
    threads = [
        path.read_text() for path in Path(f"/proc/{worker.process.pid}").glob("task/*/status")
    ]
    (body,) = [status for status in threads if "synapsys-run" in status]
    assert f"SigBlk:\t{0:016}" in body
    worker.terminate()
