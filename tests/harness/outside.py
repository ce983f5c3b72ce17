"""Following the manual's commands from outside the checkout."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import ROOT, environment, until
from .devcore import Devcore
from .docs import PAGES, commands
from .programs import Program

VERSION = re.search(r'^version = "(.*)"\nedition', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[
    1
]
INSTALL, PKG_CONFIG, CMAKE_PROJECT, FETCH_CONTENT, BUNDLER, COMPOSER = commands("docs/install.md")
STATIC_TARGET = """add_executable(worker-static worker.cpp)
target_link_libraries(worker-static synapsys::static)
"""
MANUAL = "share/doc/synapsys"
FILES = {
    "bin/synapsys",
    "bin/synapsys-devcore",
    "share/synapsys/synapsys.service",
    "share/synapsys/synapsys.toml",
    "include/synapsys.h",
    "include/synapsys.hpp",
    *(f"include/synapsys/{path.name}" for path in ROOT.glob("include/synapsys/*.hpp")),
    "include/synapsys_ffi.h",
    "lib/libsynapsys-static.a",
    *(f"lib/libsynapsys.{suffix}" for suffix in ("a", "debug", "so", "so.1", f"so.1.{VERSION}")),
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


def is_a_whole_installation(prefix, libdir="lib"):
    manual = prefix / MANUAL
    found = {name for name in files_under(prefix) if not name.startswith(MANUAL)}
    assert found == {re.sub("^lib", libdir, name) for name in FILES}
    expected = {str(page.relative_to(ROOT)) for page in PAGES}
    assert expected | {"CHANGELOG.md", "LICENSE", "THIRD-PARTY-NOTICES.txt"} <= files_under(manual)
    for page in manual.rglob("*.md"):
        prose = re.sub(r"(`+).*?\1", "", page.read_text(), flags=re.DOTALL)
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / link).is_file(), f"{page.name} links to {link}"


def commit_all(folder):
    identity = "-c user.name=test -c user.email=test@localhost -c commit.gpgsign=false"
    shell(f"git init -qb main && git add -A && git {identity} commit -qm copy", folder)


def git_url(folder):
    """Makes `origin` in that folder a repository of the working tree."""
    ignored = shutil.ignore_patterns("target", ".*_cache", ".git", "corpus")
    origin = shutil.copytree(ROOT, folder / "origin", ignore=ignored)
    commit_all(origin)
    return origin.as_uri()


def with_composer(script, folder, **variables):
    """Runs it in a new project that asks no registry, and returns the example there."""
    (folder / "composer.json").write_text('{"repositories": {"packagist.org": false}}')
    shell(script, folder, COMPOSER_HOME=folder / "composer", **variables)
    return shutil.copy(ROOT / "bindings/php/examples/worker.php", folder)


def with_cargo(script, folder, **variables):
    """Runs it in a new crate, and returns the example, built."""
    shell("cargo init --quiet --vcs none --name worker", folder, **variables)
    shutil.copy(ROOT / "examples-rust/worker.rs", folder / "src/main.rs")
    # One folder for every such build, which then builds only what has changed.
    target = ROOT / "target/outside"
    build = "cargo add ctrlc --features termination\ncargo build"
    shell(f"{script}\n{build}", folder, CARGO_TARGET_DIR=target, **variables)
    return target / "debug/worker"


def backtraces_have_names(program, prefix):
    """Stops the program deep inside the library, as it connects to Core."""

    def backtrace():
        steps = ["set breakpoint pending on", "break connect", "run", "backtrace", "kill"]
        gdb = ["gdb", "-nx", "-batch", *(f"-ex={step}" for step in steps), program]
        env = environment(**core.settings, worker_name="test", DEBUGINFOD_URLS="")
        return subprocess.check_output(
            gdb, env=env, stderr=subprocess.STDOUT, text=True, timeout=120
        )

    with Devcore() as core:
        named = backtrace()
        (prefix / "lib/libsynapsys.debug").unlink()
        unnamed = backtrace()
    unknown = r"\?\? \(\) from .*libsynapsys"
    assert "synapsys::" in named and not re.search(unknown, named), named
    assert "libsynapsys.debug" not in named, "gdb complains of the file"
    assert re.search(unknown, unnamed), unnamed


def works(*command, cwd="/", **variables):
    """Every language's example has the same two processes. Only the interval is not the default."""
    with (
        tempfile.TemporaryDirectory() as state,
        Devcore() as core,
        Program(command, cwd=cwd, XDG_STATE_HOME=state, **core.settings, **variables) as worker,
    ):
        core.start("report", then="idle")
        core.start("ticker")
        until(lambda: core.messages("ticker"))
        worker.terminate()
        assert "page 3 of 3" in core.messages("report")[-1]
        assert core.process("ticker")["currentState"] == "idle"
        # Wine keeps the record in its own folder.
        assert str(command[0]).endswith(".exe") or files_under(Path(state, "synapsys"))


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
