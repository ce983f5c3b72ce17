"""What is particular to musl. `make test-musl` runs the common tests on it too."""

from harness.command import COMMAND
from harness.empty_root import serves_from_an_empty_root
from harness.outside import shell
from harness.platforms import PLATFORM
from harness.programs import build


def test_the_command_runs_in_an_empty_root(https, pki, tmp_path):
    serves_from_an_empty_root(COMMAND[0], https, pki, tmp_path)


def test_stdio_cannot_be_captured(server, launch):
    program = launch(server, build("tests/c/stdio_unsupported.c"))
    program.succeeds()
    assert program.stdout == "printed all the same\n"


def test_the_library_needs_musl_alone():
    needed = shell("objdump -p libsynapsys.so | grep NEEDED", PLATFORM.products)
    assert needed.split() == ["NEEDED", "libc.so"]
