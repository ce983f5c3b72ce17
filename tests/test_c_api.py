"""Runs the self-checking C programs, and checks what they sent."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT
from harness.platforms import IS_TSAN, PLATFORM
from harness.programs import SANITIZERS, WARNINGS, build, cases

WORKER_API, RUN_API = "tests/c/worker_api.c", "tests/c/run_api.c"
BINDING_API, EXISTING_PROGRAM = "tests/c/binding_api.c", "tests/c/existing_program.c"
# Each case's lines at Core: (info, error).
OUTPUT = {
    "a_hosted_run_is_reported_once": ([], []),
    "a_run_freed_unreported_has_failed": ([], ["the run was freed without being reported"]),
    "a_reason_counts_when_the_body_returns": (["still here"], ["100% \ufffd wrong"]),
    "a_hook_may_outlast_its_body": (["from the hook"], ["the body returned 7"]),
    "printf_takes_any_length_and_leaves_text_alone": (
        ["0" * 1022, "0" * 1023, "0" * 1024, '%s %n "\\'],
        [],
    ),
    "pipes_are_drained_at_the_end_and_never_break": (
        [*(f"{number:0270}" for number in range(400)), "unfinished", "direct"],
        ["closed early", "the reason"],
    ),
}


@pytest.mark.parametrize("case", cases(WORKER_API))
def test_worker(case, server, launch):
    launch(server, build(WORKER_API), case, prompt_reports="on").succeeds()


@pytest.mark.parametrize("case", sorted({*cases(RUN_API), *OUTPUT}))
def test_run(case, server, launch):
    program = launch(server, build(RUN_API), case)
    program.succeeds()
    if case in OUTPUT:
        assert (server.messages("once", "info"), server.messages("once", "error")) == OUTPUT[case]
    if case.startswith("printf"):
        assert program.stdout.splitlines() == OUTPUT[case][0]


@pytest.mark.parametrize("case", cases(BINDING_API))
def test_binding(case, server, launch, tmp_path):
    launch(server, build(BINDING_API), case, cwd=tmp_path).succeeds()
    if case == "the_hosts_own_stop_hook_keeps_the_run_open":
        assert server.messages("once") == ["socket closed", "hook"]


@pytest.mark.parametrize("case", cases(EXISTING_PROGRAM))
def test_existing_program(case, server, launch):
    launch(server, build(EXISTING_PROGRAM), case).succeeds()
    if "after_a_crash_report" in case:
        assert server.beats[-1].entry("once")["currentState"] == "failed"
        assert server.messages("once") == ["the program crashed"]


@pytest.mark.unix
@pytest.mark.skipif(IS_TSAN, reason="under ThreadSanitizer every wait wakes now and then")
def test_the_build_under_test_is_the_one_that_is_loaded(server, puppet):
    """`make test-posix` sets POSIX_ONLY. Without a futex, a waiting thread sleeps instead."""
    is_posix = bool(os.environ.get("POSIX_ONLY"))
    host = puppet(server).start(bodies=["once"])
    server.reports("once", "running", 1)
    server.next_beats(1)  # By then the body has begun, and gone to sleep.
    process = Path(f"/proc/{host.process.pid}")
    folder = ROOT / "target/debug" if is_posix else PLATFORM.products
    assert f"{folder}/libsynapsys.so" in (process / "maps").read_text()
    (body,) = [it for it in process.glob("task/*") if "synapsys-run" in (it / "comm").read_text()]
    before = (body / "status").read_text().split("voluntary_ctxt")[1]
    server.next_beats(2)
    assert ((body / "status").read_text().split("voluntary_ctxt")[1] != before) == is_posix


def test_a_program_in_c89_links_and_prints(server, launch):
    program = launch(server, build("tests/c/c89.c", flags=(*SANITIZERS, "-std=c89")))
    program.succeeds()
    assert program.stdout.splitlines() == ["1.5 short", "7".zfill(2000)]


COMPILERS = [
    f"{compiler} -x{language} -std={language}{year}"
    for compiler in ["cc", *filter(shutil.which, ["clang"])]
    for language, year in [("c", 89), ("c", 99), ("c++", 98), ("c++", 11)]
]
# As Unreal, Apple, Windows, Qt, Xlib and curses define them.
MACROS = "check verify require min max near far small interface signals slots emit forever"
MACROS += " Bool Status None Success OK ERR TRUE FALSE ERROR timeout clear erase move"


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("macros", ["", MACROS], ids=["alone", "after macros"])
def test_the_header_compiles_cleanly_and_twice(compiler, macros):
    lines = ["#include <stdlib.h>", *(f"#define {name} !!!" for name in macros.split())]
    lines += ["#include <synapsys.h>"] * 2 + ["int main(void) { return 0; }\n"]
    source = "\n".join(lines).encode()
    strict = [*WARNINGS, "-Wconversion", "-Wshadow", "-Wformat=2", "-Wundef"]
    command = [*compiler.split(), *strict, f"-I{ROOT}/include", "-fsyntax-only", "-"]
    assert subprocess.run(command, input=source).returncode == 0
