import subprocess
import time
from pathlib import Path

import pytest

from harness import ROOT, SHUT_DOWN, until
from harness.platforms import PLATFORM
from harness.programs import SANITIZERS, WARNINGS, build, cases
from harness.server import by_name

WRAPPER = "tests/cpp/wrapper.cpp"
BODIES = "tests/cpp/bodies.cpp"
THREADS = "tests/cpp/threads.cpp"
CAPTURE = "tests/cpp/capture.cpp"
CUT_SHORT = "cut short by the worker's shutdown"
# Each case's lines at Core: (info, error).
OUTPUT = {
    "host_run_processes_suit_an_event_loop": ([SHUT_DOWN], [CUT_SHORT]),
    "a_job_that_polls_is_cut_short": ([SHUT_DOWN], [CUT_SHORT]),
    "a_job_whose_callback_is_called_is_cut_short": ([SHUT_DOWN], [CUT_SHORT]),
    "cpp20_a_job_with_a_token_is_cut_short": ([SHUT_DOWN], [CUT_SHORT]),
    "an_exception_is_a_failure": ([], ["std::runtime_error: boom"]),
    "any_exception_is_a_failure": ([], ["int: not a std::exception"]),
    "a_status_is_a_failure": ([], ["the body returned 3"]),
    "streams_reach_core_and_go_bad_after_the_run": (["once 3e8", "both"], ["oops"]),
    "stop_callbacks_are_scoped_and_may_be_many": (
        [],
        ["a stop callback threw: std::logic_error: oops"],
    ),
    "a_read_that_a_stop_callback_breaks_is_no_failure": (
        [],
        ["std::runtime_error: the socket is closed"],
    ),
    "the_stop_reason_names_a_shutdown": ([SHUT_DOWN], [CUT_SHORT]),
    "a_crash_can_be_reported": (["last words"], ["it crashed"]),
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


@pytest.mark.parametrize(
    ("flags", "case"),
    [
        # A failure's line must not need RTTI.
        pytest.param(flags, case, id=f"{flags[0]}-{case}")
        for flags in (("-std=c++17", "-fno-rtti"), ("-std=c++20",))
        for case in cases(BODIES)
        if "-std=c++20" in flags or not case.startswith("cpp20")
    ],
)
def test_bodies(flags, case, server, launch):
    launch(server, build(BODIES, flags=(*SANITIZERS, *flags)), case).succeeds()


@pytest.mark.parametrize("case", cases(THREADS))
def test_threads(case, server, launch):
    launch(server, build(THREADS), case).succeeds()
    if case == "a_handle_does_not_keep_a_host_run_going":
        assert server.messages("once") == ["unfinished"]


@pytest.mark.parametrize("case", [case for case in cases(CAPTURE) if "synced" not in case])
def test_capture(case, server, launch):
    program = launch(server, build(CAPTURE), case)
    program.succeeds()
    if case == "the_run_gets_text_once":
        assert program.stdout == "cout\ntee\nrun_printf\nprintf\n"
    if case == "core_gets_cout_as_info_and_the_others_as_errors":
        assert server.messages("once", "info") == ["cout    1", "put", "unfinished"]
        assert server.messages("once", "error") == ["clog", "cerr"]


@pytest.mark.parametrize("case", ["synced_captured", "unsynced_captured", "unsynced_once_captured"])
def test_capture_changes_nothing_that_the_program_prints(case, server, launch):
    def printed_by(case):
        program = launch(server, build(CAPTURE), case, stderr=subprocess.STDOUT)
        assert program.exit_code() == 0, program.stdout
        return program.stdout

    printed = printed_by(case)
    assert "cout    1" in printed and "cerr" in printed
    assert printed == printed_by(f"{case.split('_')[0]}_uncaptured")


def compiler_says(source: str, *flags: str) -> str:
    command = [PLATFORM.cxx, "-xc++", *WARNINGS, *flags, f"-I{ROOT}/include", "-fsyntax-only", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert (done.returncode == 0) == (done.stderr == ""), done.stderr
    return done.stderr


@pytest.mark.parametrize("standard", ["c++17", "c++20"])
def test_the_header_compiles_cleanly_on_its_own(standard):
    strict = ["-Wconversion", "-Wshadow", f"-std={standard}"]
    assert compiler_says("#include <synapsys.hpp>\n", *strict) == ""


# Qt's, Xlib's, Apple's, Unreal's, those of windows.h and curses, and those of logging libraries.
CONSTANTS = "Bool Status None Success Always ERROR ERR OK IN OUT DEBUG TRUE FALSE interface small"
CALLS = """check verify require ensure check_string TEXT Yield foreach min max clear erase move
    timeout refresh fail log debug info warning error"""


def test_the_header_compiles_after_other_libraries_macros_and_keeps_them():
    macros = [
        *(f"#define {name} 1" for name in CONSTANTS.split()),
        *(f"#define {name}(...) 1" for name in CALLS.split()),
        *("#define forever for (;;)", "#define emit", "#define slots", "#define signals public"),
    ]
    kept = " && ".join(f"{name}()" for name in CALLS.split())
    source = f"""
        #include <synapsys.hpp>
        static_assert({kept});
        void qts_still_works() {{ forever {{ emit qts_still_works(); }} }}
        constexpr auto ours = synapsys::no_timeout;
        #undef forever
        static_assert(synapsys::forever.ms() == ours.ms());
    """
    assert compiler_says("\n".join([*macros, source]), "-std=c++20") == ""


@pytest.mark.parametrize("flags", [("-std=c++17", "-fno-exceptions"), ("-std=c++14",)])
def test_where_the_header_cannot_work_one_error_names_the_c_header(flags):
    said = compiler_says("#include <synapsys.hpp>\n", *flags)
    (error,) = [line for line in said.splitlines() if "error: " in line]
    assert "use the C header, synapsys.h" in error


def test_the_service_shows_its_pools_logs_and_stops(devcore, launch):
    service = launch(devcore, build("examples-cpp/service.cpp"))
    devcore.start("thumbnails")
    devcore.stop("thumbnails")
    last = until(
        lambda: [line for line in devcore.messages("thumbnails") if "stopped" in line],
        "the last line",
    )[0]
    photos = range(1, int(last.split()[2]) + 1)
    resized = [f"resized photo {photo}" for photo in photos]
    unprofiled = [f"photo {photo} has no colour profile" for photo in photos if photo % 4 == 0]
    assert sorted(devcore.messages("thumbnails", "info")) == sorted([*resized, last])
    assert devcore.messages("thumbnails", "error") == unprofiled
    service.terminate()
    assert service.stdout.count("resized photo") == len(photos)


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
