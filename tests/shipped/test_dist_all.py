"""What `make dist-all` adds, under qemu-user and Wine."""

import shutil
import sys

import pytest

from harness import ROOT
from harness.artefacts import DIST, artefact, hide_rust, newest_glibc, unpack
from harness.command import write_jobs
from harness.docs import commands
from harness.empty_root import serves_from_an_empty_root
from harness.outside import CMAKE_PROJECT, VERSION, shell, works
from harness.platforms import PYTHON_STREAMS, WINDOWS_PYTHON

GO_MODULE = commands("docs/releases.md")[3]
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
MINGW = "x86_64-w64-mingw32"


@pytest.fixture(autouse=True)
def no_rust(monkeypatch):
    hide_rust(monkeypatch)


def test_the_aarch64_tarball(tmp_path, https, pki, launch):
    prefix = unpack("linux-aarch64.tar.gz", tmp_path)
    assert newest_glibc(prefix / "lib/libsynapsys.so") <= (2, 28)
    for library in (f"-Llib -Wl,-rpath,{prefix}/lib -lsynapsys", "lib/libsynapsys.a"):
        shell(f"aarch64-linux-gnu-gcc {ROOT}/examples-c/worker.c -Iinclude {library}", prefix)
        works(*QEMU, prefix / "a.out")
    jobs = write_jobs(tmp_path, {"once": {"command": "echo done"}})
    # The command runs itself again as its guard, by its argv[0] if nothing else works. This kernel
    # cannot run it, so that names a script which does.
    program, as_guard = prefix / "bin/synapsys", tmp_path / "as-guard"
    as_guard.write_text(f"#!/bin/sh\nexec {' '.join(QEMU)} -0 job-guard {program}\n")
    as_guard.chmod(0o755)
    worker = launch(https, *QEMU, "-0", as_guard, program, "run", jobs, ca_file=pki / "ca.pem")
    https.reports("once", "idle", 1)
    worker.terminate()
    assert https.messages("once") == ["done"]


def test_the_aarch64_packages_hold_the_tarballs_library(tmp_path):
    """There is no interpreter for them here."""
    library = (unpack("linux-aarch64.tar.gz", tmp_path) / "lib/libsynapsys.so").read_bytes()
    shell(f"{sys.executable} -m zipfile -e {artefact('*aarch64.whl')} wheel", tmp_path)
    shell(f"gem unpack {artefact('aarch64-linux.gem')} --target gem", tmp_path)
    shutil.unpack_archive(artefact("linux-aarch64-php.tar.gz"), tmp_path / "php")
    for package in ("wheel", "gem", "php"):
        (found,) = (tmp_path / package).rglob("*.so")
        # The wheel has its own file of symbols, whose checksum is four bytes of the library.
        differences = sum(a != b for a, b in zip(found.read_bytes(), library, strict=True))
        assert differences <= (4 if package == "wheel" else 0)


def test_the_go_module_on_aarch64(tmp_path):
    shutil.copy(ROOT / "bindings/go/examples/worker/main.go", tmp_path)
    shutil.copy(artefact("go.tar.gz"), tmp_path)
    cross = {"GOARCH": "arm64", "CGO_ENABLED": 1, "CC": "aarch64-linux-gnu-gcc"}
    shell(f"go mod init worker\n{GO_MODULE}", tmp_path, PKG_CONFIG="false", **cross)
    works(*QEMU, tmp_path / "worker")


def test_the_static_command(https, pki, tmp_path):
    command = unpack("linux-x86_64-static.tar.gz", tmp_path) / "synapsys"
    (tmp_path / "root").mkdir()
    serves_from_an_empty_root(command, https, pki, tmp_path / "root")


def test_the_windows_zip(tmp_path, https, pki, launch):
    prefix = unpack("windows-x86_64.zip", tmp_path)
    path = {"WINEPATH": f"Z:{prefix}/bin"}
    shell(f"{MINGW}-gcc {ROOT}/examples-c/worker.c -Iinclude -Llib -lsynapsys -o c.exe", prefix)
    works(prefix / "c.exe", **path)
    launch(https, prefix / "c.exe", ca_file=pki / "ca.pem", **path)
    https.reports("ticker", "idle", 0)

    shutil.copy(ROOT / "examples-cpp/worker.cpp", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_PROJECT)
    cross = f"-DCMAKE_SYSTEM_NAME=Windows -DCMAKE_CXX_COMPILER={MINGW}-g++-posix"
    options = f"{cross} -DCMAKE_EXE_LINKER_FLAGS=-static -DCMAKE_PREFIX_PATH={prefix}"
    shell(f"cmake -B build {options} && cmake --build build", tmp_path)
    works(tmp_path / "build/worker.exe", **path)
    assert VERSION in shell("wine bin/synapsys-devcore.exe --version", prefix)


def test_the_windows_wheel(tmp_path):
    options = f"--no-index --find-links {DIST} --platform win_amd64 --only-binary :all:"
    shell(f"{sys.executable} -m pip install {options} --target packages libsynapsys", tmp_path)
    example = shutil.copy(ROOT / "bindings/python/examples/worker.py", tmp_path)
    works(WINDOWS_PYTHON, example, PYTHONPATH=f"Z:{tmp_path}/packages", **PYTHON_STREAMS)
