"""`synapsys_capture_stdio`: runs get what their threads print, and the program's output is kept."""

import json
import signal
import subprocess

import pytest

from harness import PATIENCE, ROOT, environment, until
from harness.programs import LINK, SANITIZERS, WARNINGS, build, cases

CASES, PRINTING = "tests/c/stdio_capture.c", "tests/c/stdio_printing.c"
ARCHIVE = (ROOT / "target/static/libsynapsys.a",)
FORTIFIED = ("-O2", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2")
FIXED = ("-fno-pie", "-no-pie")
# The flags and the library of each way to build a program.
BUILDS = {
    "lazy": (("-Wl,-z,lazy",), LINK),
    "hardened": ((*FORTIFIED, "-Wl,-z,now,-z,relro"), LINK),
    "no-plt": (("-fno-plt",), LINK),
    "no-pie": (FIXED, LINK),
    "archive": (("-Wl,-z,now",), ARCHIVE),
    "archive-no-pie": ((*FIXED, *FORTIFIED), ARCHIVE),
    "sanitized": (SANITIZERS, LINK),
    "sanitized-fortified": ((*SANITIZERS, *FORTIFIED), LINK),
}
PRINTED = {
    "a_pause_and_the_end_of_the_run_stop_the_copy": "paused\ncopied\nended\nfreed\n",
    "a_forked_child_only_prints": "before\nchild\nafter\n",
    "wide_output_is_printed_and_not_copied": "wide\n",
}
SIGNALS = {
    "a_closed_pipe_still_raises_sigpipe": signal.SIGPIPE,
    "fortify_still_refuses_a_writable_format": signal.SIGABRT,
}
LAST_WORDS = ["assert_is_copied", "err_is_copied", "errx_is_copied", "error_is_copied"]
WITH_CORE = "a_body_prints_to_core"


def library(source, *flags):
    return build(source, flags=("-shared", "-fPIC", *flags), link=())


def run(*command, cwd, stderr=subprocess.PIPE, **variables):
    streams = {"stdout": subprocess.PIPE, "stderr": stderr}
    env = environment(**variables)
    return subprocess.run(command, cwd=cwd, env=env, text=True, timeout=PATIENCE, **streams)


@pytest.fixture
def case(tmp_path):
    plugin = library("tests/c/stdio_plugin.c", "-Wl,-z,relro", "-fno-plt")
    return lambda name, plugin=plugin: run(build(CASES), name, cwd=tmp_path, PLUGIN=plugin)


@pytest.fixture
def printing(tmp_path):
    def printing(way, *arguments, stderr=subprocess.STDOUT):
        flags, link = BUILDS[way]
        program = build(PRINTING, flags=("-Wno-pedantic", *flags), link=link)
        result = run(program, *arguments, cwd=tmp_path, stderr=stderr)
        assert result.returncode == 7, result
        return result, json.loads((tmp_path / "transcript.json").read_text())["lines"]

    return printing


@pytest.mark.parametrize("way", BUILDS)
def test_the_program_prints_the_same_bytes_in_the_same_order(way, printing):
    for buffering in ["none", "line", "full"]:
        for when in ["before", "after"]:
            plain, lines = printing(way, "plain", buffering, when)
            assert lines == [] and "the end\n" in plain.stdout
            idle, lines = printing(way, "idle", buffering, when)
            assert lines == [] and idle.stdout == plain.stdout
            captured, lines = printing(way, "captured", buffering, when)
            assert lines != [] and captured.stdout == plain.stdout


@pytest.mark.parametrize("way", BUILDS)
def test_the_run_gets_what_each_stream_got(way, printing):
    result, lines = printing(way, "captured", "line", "before", stderr=subprocess.PIPE)
    for stream, printed in [("stdout", result.stdout), ("stderr", result.stderr)]:
        expected = [line for line in printed.splitlines() if line and "unseen" not in line]
        assert [text for name, text in lines if name == stream] == expected


@pytest.mark.parametrize(
    "name", sorted({*cases(CASES), *PRINTED} - {*SIGNALS, *LAST_WORDS, WITH_CORE})
)
def test_case(name, case):
    result = case(name)
    assert result.returncode == 0, result.stderr
    if name in PRINTED:
        assert result.stdout == PRINTED[name]
    if name == "each_run_gets_its_own_threads_lines":
        expected = [f"thread {thread} line {line}" for thread in range(12) for line in range(200)]
        assert sorted(result.stdout.splitlines()) == sorted(expected)


@pytest.mark.parametrize(
    "name", ["a_library_that_is_loaded_later_is_covered", "libraries_may_come_and_go_meanwhile"]
)
def test_a_library_that_binds_lazily(name, case):
    result = case(name, library("tests/c/stdio_plugin.c", "-Wl,-z,lazy"))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", SIGNALS)
def test_what_killed_the_program_still_does(name, case):
    assert case(name).returncode == -SIGNALS[name]


@pytest.mark.parametrize("name", LAST_WORDS)
def test_the_message_that_ends_the_program_reaches_the_run(name, case):
    result = case(name)
    assert result.returncode == signal.SIGABRT
    assert result.stdout == result.stderr != ""


@pytest.mark.parametrize("way", ["lazy", "no-pie", "archive-no-pie"])
def test_a_preloaded_library_is_still_called_and_nothing_comes_twice(way, tmp_path):
    flags, link = BUILDS[way]
    program = build(
        "tests/c/stdio_interposed.c", flags=(*flags, "-O0", "-U_FORTIFY_SOURCE"), link=link
    )
    interposer = library("tests/c/stdio_interposer.c", "-U_FORTIFY_SOURCE")
    result = run(program, cwd=tmp_path, LD_PRELOAD=interposer)
    assert result.stdout == "[printf] 1\n[puts] 2\n[warn] 3\n"
    assert result.stderr == "[printf] 1\n2\n[warn] 3\n"


def test_the_streams_of_cpp_are_covered(tmp_path):
    result = run(build("tests/cpp/stdio_streams.cpp"), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "cout 1 2.5\n")
    assert result.stderr == "cerr\nclog\ngot:\ncout 1 2.5\ncerr\nclog\n"


def test_a_fully_static_program_is_unsupported(tmp_path):
    program = build("tests/c/stdio_unsupported.c", flags=("-static",), link=ARCHIVE)
    result = run(program, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "printed all the same\n")


def test_core_shows_what_a_body_prints(devcore, launch):
    program = launch(devcore, build(CASES), WITH_CORE)
    devcore.start("job")
    until(lambda: len(devcore.messages("job")) >= 2, "the lines")
    devcore.stop("job")
    program.send_line()
    program.succeeds()
    assert devcore.messages("job", "info") == ["to stdout"]
    assert devcore.messages("job", "error") == ["to stderr"]
    assert sorted(program.stdout.splitlines()) == ["from no run", "to stdout"]


@pytest.mark.parametrize("flags", [(), FORTIFIED])
def test_the_wrappers_compile_without_a_warning(flags, tmp_path):
    source = ROOT / "ffi/src/stdio_capture/glibc/wrappers.c"
    warnings = [*WARNINGS, "-Wconversion"]
    command = ["cc", "-std=gnu11", *warnings, *flags, f"-I{ROOT}/include", "-c", source]
    subprocess.run(command, cwd=tmp_path, check=True)
