"""The platform that the C and C++ programs are built for. Core and pytest stay native."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from . import RELEASE, ROOT


class Platform(NamedTuple):
    name: str
    products: Path
    library: str
    cc: str
    cxx: str
    link: tuple
    sanitizers: tuple = ()


def elf_link(folder):
    """With a RUNPATH, which LD_LIBRARY_PATH can override."""
    return (f"-L{folder}", f"-Wl,--enable-new-dtags,-rpath,{folder}", "-lsynapsys")


MUSL = ROOT / "target/cross/x86_64-unknown-linux-musl/debug"
WINDOWS = ROOT / "target/cross/x86_64-pc-windows-gnu/debug"
NATIVE = Platform(
    "native",
    RELEASE,
    "libsynapsys.so",
    os.environ.get("CC", "cc"),
    os.environ.get("CXX", "c++"),
    elf_link(RELEASE),
    # Not PIE: older sanitizer runtimes crash under the address randomisation of newer kernels.
    ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-no-pie"),
)
PLATFORMS = [
    NATIVE,
    NATIVE._replace(name="tsan", sanitizers=("-fsanitize=thread", "-no-pie")),
    Platform("musl", MUSL, "libsynapsys.so", "musl-gcc", "", elf_link(MUSL)),
    Platform(
        "windows",
        WINDOWS,
        "synapsys.dll",
        "x86_64-w64-mingw32-gcc-posix",
        "x86_64-w64-mingw32-g++-posix",
        ("-static", WINDOWS / "libsynapsys.dll.a"),
    ),
]
PLATFORM = {it.name: it for it in PLATFORMS}[os.environ.get("TEST_PLATFORM", "native")]
IS_WINDOWS = PLATFORM.name == "windows"
IS_TSAN = PLATFORM.name == "tsan"

WINDOWS_PYTHON = ROOT / "target/tools/windows-python/python.exe"
# Under Wine 8 it does not start if they are files.
PYTHON_STREAMS = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
