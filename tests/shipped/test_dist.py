"""The artefacts of `make dist`, used as the manual says, with no Rust."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from harness import ROOT
from harness.artefacts import DIST, artefact, hide_rust, newest_glibc, unpack
from harness.command import write_jobs
from harness.docs import commands
from harness.outside import (
    CMAKE_PROJECT,
    STATIC_TARGET,
    VERSION,
    backtraces_have_names,
    build_with_cmake,
    build_with_pkg_config,
    files_under,
    is_a_whole_installation,
    shell,
    with_cargo,
    with_composer,
    works,
)

TARBALL, WHEEL, GEM, GO_MODULE, PHP_PACKAGE, CRATE = commands("docs/releases.md")
PATH_WITH_RUST = os.environ["PATH"]
ARTEFACTS = sorted(files_under(DIST) - {"SHA256SUMS"})
OLD_ROOT = ROOT / "target/tools/oldest-glibc/x86_64-conda-linux-gnu/sysroot"
OLD_GLIBC = [OLD_ROOT / "lib64/ld-2.28.so", "--inhibit-cache", "--library-path", OLD_ROOT / "lib64"]


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    hide_rust(monkeypatch)
    return shutil.copytree(DIST, tmp_path / "home")


def test_the_checksums_cover_every_artefact(home):
    checked = shell("sha256sum --check SHA256SUMS", home).replace(": OK", "").split()
    assert len(checked) >= 6 and {*checked, "SHA256SUMS"} == files_under(DIST)


@pytest.mark.parametrize("name", ARTEFACTS)
def test_every_artefact_has_the_licence_the_notices_and_the_symbols(name, tmp_path):
    inside = tmp_path / "inside"
    shutil.unpack_archive(DIST / name, inside, "zip" if name.endswith((".whl", ".zip")) else "tar")
    if name.endswith(".gem"):
        shutil.unpack_archive(inside / "data.tar.gz", inside)
    (licence,) = inside.rglob("LICENSE")
    assert licence.read_text() == (ROOT / "LICENSE").read_text()
    # The crate is source, with nobody else's code in it.
    if not name.endswith(".crate"):
        (notices,) = (path.read_text() for path in inside.rglob("THIRD-PARTY-NOTICES.txt"))
        assert notices.startswith((ROOT / "THIRD-PARTY-NOTICES.txt").read_text())
        assert ("musl as a whole" in notices) == ("static" in name)
    libraries = [*inside.rglob("libsynapsys.so"), *inside.rglob("synapsys.dll")]
    assert bool(libraries) != name.endswith((".crate", "-go.tar.gz", "-static.tar.gz"))
    for library in libraries:
        assert b"5tokio" in library.with_name("libsynapsys.debug").read_bytes()


def test_the_tarball(home):
    shell(TARBALL, home, HOME=home)
    is_a_whole_installation(home / ".local")
    assert (home / ".local/lib/libsynapsys.so").stat().st_size <= 4_000_000
    build_with_pkg_config(home)
    build_with_cmake(home, CMAKE_PROJECT + STATIC_TARGET, f"-DCMAKE_PREFIX_PATH={home}/.local")
    backtraces_have_names(home / "worker", home / ".local")


def test_the_tarballs_programs_speak_https_on_the_oldest_glibc(home, https, pki, launch):
    prefix = unpack("linux-x86_64.tar.gz", home)
    for binary in ("lib/libsynapsys.so", "bin/synapsys", "bin/synapsys-devcore"):
        assert newest_glibc(prefix / binary) <= (2, 28), binary
    devcore = [*map(str, OLD_GLIBC), f"{prefix}/bin/synapsys-devcore", "--version"]
    jobs = write_jobs(home, {"once": {"command": devcore}})
    worker = launch(https, *OLD_GLIBC, prefix / "bin/synapsys", "run", jobs, ca_file=pki / "ca.pem")
    https.reports("once", "idle", 1)
    maps = Path(f"/proc/{worker.process.pid}/maps").read_text()
    assert "libc-2.28.so" in maps and "/usr/lib/x86_64-linux-gnu" not in maps
    worker.terminate()
    assert https.messages("once") == [f"synapsys-devcore {VERSION}"]


def test_the_libraries_run_on_that_glibc_and_export_the_abi_alone(home):
    prefix = unpack("linux-x86_64.tar.gz", home)
    zig = f"{ROOT}/target/tools/packaging/bin/python -m ziglang cc -target x86_64-linux-gnu.2.28"
    shell(f"'{sys.executable}' -m zipfile -e {artefact('*manylinux*x86_64.whl')} wheel", prefix)
    (prefix / "wheel/libsynapsys.so.1").symlink_to("libsynapsys/libsynapsys.so")
    for library in (
        "lib/libsynapsys.a -lunwind",
        f"lib/libsynapsys.so -Wl,-rpath,{prefix}/lib",
        f"wheel/libsynapsys.so.1 -Wl,-rpath,{prefix}/wheel",
    ):
        build = f"{zig} {ROOT}/examples-c/worker.c -Iinclude {library} -o worker"
        shell(build, prefix, ZIG_GLOBAL_CACHE_DIR=ROOT / "target/tools/zig-cache")
        works(*OLD_GLIBC, prefix / "worker")
    exports = sorted(shell("packaging/exports.sh", ROOT).split())
    for library in ("-D lib/libsynapsys.so", "-g lib/libsynapsys.a"):
        assert sorted(shell(f"nm -j --defined-only {library}", prefix).split()) == exports
    assert "libsynapsys.so.1" in shell("objdump -p lib/libsynapsys.so | grep SONAME", prefix)


def test_the_wheel(home):
    shell(f"'{sys.executable}' -m venv venv\nPATH=$PWD/venv/bin:$PATH\n{WHEEL}", home)
    works(home / "venv/bin/python", shutil.copy(ROOT / "bindings/python/examples/worker.py", home))
    metadata = shell("cat venv/lib/*/site-packages/libsynapsys-*/METADATA", home)
    assert "License-File: LICENSE\nLicense-File: THIRD-PARTY-NOTICES.txt\n" in metadata


@pytest.mark.parametrize("wheel", sorted(path.name for path in DIST.glob("*manylinux*")))
def test_auditwheel_agrees_with_the_tag(wheel):
    report = json.loads(
        shell(f"{ROOT}/target/tools/packaging/bin/auditwheel show --json {wheel}", DIST)
    )
    kind, major, minor, machine = report["overall_tag"].split("_", 3)
    assert (kind, major) == ("manylinux", "2") and int(minor) <= 28
    assert wheel.endswith(f"manylinux_2_28_{machine}.whl") and not report["external_libs"]


def test_the_gem(home):
    gems = {"GEM_HOME": home / "gems"}
    shell(GEM, home, **gems)
    example = shutil.copy(ROOT / "bindings/ruby/examples/worker.rb", home)
    works("ruby", example, **gems)
    assert artefact("x86_64-linux.gem").stem in shell("ls gems/gems", home)


def test_the_php_package(home):
    works("php", with_composer(PHP_PACKAGE, home), cwd=home)


@pytest.mark.timeout(900)
def test_the_crate(home):
    works(with_cargo(CRATE, home, PATH=PATH_WITH_RUST))


@pytest.mark.parametrize("is_vendored", [False, True])
def test_the_go_module(is_vendored, home):
    shutil.copy(ROOT / "bindings/go/examples/worker/main.go", home)
    again = (
        "go mod vendor; rm -r worker third_party/synapsys/*.a; go build -o worker ."
        if is_vendored
        else ""
    )
    shell(f"go mod init worker\n{GO_MODULE}\n{again}", home, PKG_CONFIG="false")
    works(home / "worker")
    assert "synapsys" not in shell("objdump -p worker", home)
