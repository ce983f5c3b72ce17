"""The artefacts of `make dist`, used as the manual says, with no Rust."""

import json
import shutil
import sys

import pytest

from harness import ROOT
from harness.artefacts import DIST, artefact, hide_rust, newest_glibc, unpack
from harness.command import write_jobs
from harness.docs import commands
from harness.outside import (
    CMAKE_PROJECT,
    FILES,
    VERSION,
    build_with_cmake,
    build_with_pkg_config,
    files_under,
    shell,
    works,
)

TARBALL, WHEEL, GEM, GO_MODULE = commands("docs/releases.md")


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    hide_rust(monkeypatch)
    return shutil.copytree(DIST, tmp_path / "home")


def test_the_checksums_cover_every_artefact(home):
    checked = shell("sha256sum --check SHA256SUMS", home).replace(": OK", "").split()
    assert len(checked) >= 4 and {*checked, "SHA256SUMS"} == files_under(DIST)


@pytest.mark.parametrize("name", sorted(files_under(DIST) - {"SHA256SUMS"}))
def test_every_artefact_has_the_licence_and_the_notices(name, tmp_path):
    inside = tmp_path / "inside"
    shutil.unpack_archive(DIST / name, inside, "zip" if name.endswith((".whl", ".zip")) else "tar")
    if name.endswith(".gem"):
        shutil.unpack_archive(inside / "data.tar.gz", inside)
    for file in ("LICENSE", "THIRD-PARTY-NOTICES.txt"):
        (found,) = inside.rglob(file)
        assert found.read_text().startswith((ROOT / file).read_text())
    assert ("musl as a whole" in found.read_text()) == ("static" in name)


def test_the_tarball(home):
    shell(TARBALL, home, HOME=home)
    assert files_under(home / ".local") == FILES
    build_with_pkg_config(home)
    build_with_cmake(home, CMAKE_PROJECT, f"-DCMAKE_PREFIX_PATH={home}/.local")


def test_the_tarballs_programs_speak_https_and_need_no_newer_glibc(home, https, pki, launch):
    prefix = unpack("linux-x86_64.tar.gz", home)
    for binary in ("lib/libsynapsys.so", "bin/synapsys", "bin/synapsys-devcore"):
        assert newest_glibc(prefix / binary) <= (2, 28), binary
    jobs = write_jobs(home, {"once": {"command": [f"{prefix}/bin/synapsys-devcore", "--version"]}})
    worker = launch(https, prefix / "bin/synapsys", "run", jobs, ca_file=pki / "ca.pem")
    https.reports("once", "idle", 1)
    worker.terminate()
    assert https.messages("once") == [f"synapsys-devcore {VERSION}"]


def test_the_static_library_links_against_that_glibc_and_exports_the_abi_alone(home):
    prefix = unpack("linux-x86_64.tar.gz", home)
    zig = f"{ROOT}/target/tools/packaging/bin/python -m ziglang cc -target x86_64-linux-gnu.2.28"
    example = f"{ROOT}/examples-c/worker.c -Iinclude lib/libsynapsys.a -lunwind"
    shell(
        f"{zig} {example} -o worker", prefix, ZIG_GLOBAL_CACHE_DIR=ROOT / "target/tools/zig-cache"
    )
    works(prefix / "worker")
    exports = sorted(shell("packaging/exports.sh", ROOT).split())
    for library in ("-D lib/libsynapsys.so", "-g lib/libsynapsys.a"):
        assert sorted(shell(f"nm -j --defined-only {library}", prefix).split()) == exports
    assert "libsynapsys.so.1" in shell("objdump -p lib/libsynapsys.so | grep SONAME", prefix)


def test_the_wheel(home):
    shell(f"'{sys.executable}' -m venv venv\nPATH=$PWD/venv/bin:$PATH\n{WHEEL}", home)
    works(home / "venv/bin/python", shutil.copy(ROOT / "bindings/python/examples/worker.py", home))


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
