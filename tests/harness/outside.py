"""Following the manual's commands from outside the checkout."""

import os
import re
import shutil
import subprocess

from . import ROOT, until
from .devcore import Devcore
from .docs import commands
from .programs import Program

VERSION = re.search(r'^version = "(.*)"\nedition', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[
    1
]
INSTALL, PKG_CONFIG, CMAKE_PROJECT, FETCH_CONTENT = commands("docs/install.md")
FILES = {
    "bin/synapsys",
    "bin/synapsys-devcore",
    "share/synapsys/synapsys.service",
    "share/synapsys/synapsys.toml",
    "share/doc/synapsys/LICENSE",
    "share/doc/synapsys/THIRD-PARTY-NOTICES.txt",
    "include/synapsys.h",
    "include/synapsys.hpp",
    *(f"include/synapsys/{path.name}" for path in ROOT.glob("include/synapsys/*.hpp")),
    "include/synapsys_ffi.h",
    "lib/libsynapsys-static.a",
    *(f"lib/libsynapsys.{suffix}" for suffix in ("a", "so", "so.1", f"so.1.{VERSION}")),
    *(f"lib/pkgconfig/{name}.pc" for name in ("synapsys", "synapsys-static")),
    *(
        f"lib/cmake/synapsys/{name}.cmake"
        for name in ("synapsys-config", "synapsys-config-version", "targets")
    ),
}


def shell(script, cwd, **variables):
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))
    }
    env |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        ["bash", "-euc", script], cwd=cwd, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def works(*command, **variables):
    """Every language's example has the same two processes."""
    with (
        Devcore() as core,
        Program(command, cwd="/", prompt_reports="on", **core.settings, **variables) as worker,
    ):
        core.start("report", then="idle")
        core.start("ticker")
        until(lambda: core.messages("ticker"))
        worker.terminate()
        assert "page 3 of 3" in core.messages("report")[-1]
        assert core.process("ticker")["currentState"] == "idle"


def both_work(folder, **variables):
    works(folder / "worker", **variables)
    works(folder / "worker-static")
    assert "libsynapsys.so.1" in shell("objdump -p worker", folder)
    assert "libsynapsys" not in shell("objdump -p worker-static", folder)


def build_with_cmake(folder, project, options):
    shutil.copy(ROOT / "examples-cpp/worker.cpp", folder)
    (folder / "CMakeLists.txt").write_text(project)
    shell(f"cmake -B build {options} && cmake --build build", folder)
    both_work(folder / "build")


def build_with_pkg_config(home):
    shutil.copy(ROOT / "examples-c/worker.c", home)
    shell(PKG_CONFIG, home, HOME=home)
    both_work(home)
    works(home / "worker-all-static")
