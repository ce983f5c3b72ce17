"""synapsys_ffi.h, and the worked example in Lua."""

import re
from collections.abc import Callable
from pathlib import Path

import cffi

from harness import RELEASE, ROOT, SHUT_DOWN, until
from harness.devcore import Devcore
from harness.programs import Program

HEADER = ROOT / "include/synapsys_ffi.h"
LUA = ("luajit", ROOT / "bindings/lua/worker.lua", HEADER)


def test_cffi_finds_every_function_and_constant_of_the_c_header():
    ffi = cffi.FFI()
    ffi.cdef(HEADER.read_text())
    library = ffi.dlopen(str(RELEASE / "libsynapsys.so"))
    header = (ROOT / "include/synapsys.h").read_text()
    constants = dict(re.findall(r"^#define (SYNAPSYS_\w+) (-?\d+)$", header, re.MULTILINE))
    functions = re.findall(r"^(?!static|typedef)\w.*?(synapsys_\w+)\(", header, re.MULTILINE)
    assert set(dir(library)) == {*constants, *functions}
    assert {name: str(getattr(library, name)) for name in constants} == constants
    assert all(callable(getattr(library, name)) for name in functions)
    assert "#" not in HEADER.read_text()


def test_lua_runs_jobs_side_by_side_and_obeys_sigterm(core, launch):
    program = launch(*LUA)
    core.start("ticker")
    core.start("report", then="idle")
    assert core.messages("report") == ["page 1", "page 2", "page 3"]
    until(lambda: "tick" in core.messages("ticker"))
    core.stop("ticker")
    core.start("ticker")
    program.terminate()
    assert core.messages("ticker")[-1] == SHUT_DOWN


def test_an_error_in_lua_fails_the_run(core, launch):
    launch(*LUA, PAGES="many")
    core.start("report", then="failed")
    until(lambda: "PAGES is no number" in "".join(core.messages("report")))


def test_lua_names_a_missing_setting(launch):
    program = launch(*LUA, core_url="")
    assert program.exit_code() == 2
    assert "core-url" in program.stderr


def test_a_lua_job_that_polls_has_its_stop_hook_called_once(
    core: Devcore, launch: Callable[..., Program], tmp_path: Path
) -> None:
    # This job never yields, so it always ends before its STOP event is read.
    source = LUA[1].read_text()
    poll = "if wait_stop(run, 0) then return end"
    assert poll in source
    busy = "print('polling') repeat C.poll(nil, 0, 5) until lib.synapsys_run_should_stop(run)"
    (tmp_path / "busy.lua").write_text(source.replace(poll, busy))
    program = launch("luajit", "busy.lua", HEADER, PAGES="1")
    core.start("report")
    program.prints("polling")
    core.stop("report")
    program.terminate()
    assert core.messages("report").count("the report was asked to stop") == 1
