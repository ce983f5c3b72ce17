"""Installs into scratch folders, and follows the manual's commands from outside the checkout."""

import shlex
import shutil
import sys

import pytest

from harness import RELEASE, ROOT
from harness.docs import commands
from harness.outside import (
    CMAKE_PROJECT,
    FETCH_CONTENT,
    INSTALL,
    STATIC_TARGET,
    backtraces_have_names,
    both_work,
    build_with_cmake,
    build_with_pkg_config,
    files_under,
    git_url,
    is_a_whole_installation,
    shell,
    with_cargo,
    works,
)
from harness.programs import Program

pytestmark = pytest.mark.timeout(900)

(GO_BUILD,) = commands("docs/go.md")
(CARGO_ADD,) = commands("docs/rust.md")
(PIP,) = commands("docs/python.md")
BOTH_TARGETS = CMAKE_PROJECT + STATIC_TARGET


@pytest.fixture
def prefix(tmp_path):
    # The real HOME stays, since Cargo lives there.
    shell(INSTALL.replace("$HOME", str(tmp_path)), ROOT)
    return tmp_path / ".local"


@pytest.fixture
def repository(tmp_path):
    """A git URL of the working tree."""
    return git_url(tmp_path)


@pytest.fixture
def cargo_cache(tmp_path):
    """A target folder with the dependencies built already, to save minutes."""
    shell(f"mkdir cargo .cargo && cp -a '{RELEASE}' cargo", tmp_path)
    # Under this folder our own crates are not optimised, which saves another.
    (tmp_path / ".cargo/config.toml").write_text(
        "[profile.release.package]\nsynapsys.opt-level = 0\nlibsynapsys.opt-level = 0\n"
    )
    yield tmp_path / "cargo"
    shutil.rmtree(tmp_path / "cargo")


def test_c_through_pkg_config(prefix, tmp_path):
    is_a_whole_installation(prefix)
    build_with_pkg_config(tmp_path)
    backtraces_have_names(tmp_path / "worker", prefix)


def test_cpp_through_find_package(prefix, tmp_path):
    build_with_cmake(tmp_path, BOTH_TARGETS, f"-DCMAKE_PREFIX_PATH={prefix}")


def test_cpp_through_pkg_check_modules(prefix, tmp_path):
    modules = """find_package(PkgConfig REQUIRED)
        pkg_check_modules(shared REQUIRED IMPORTED_TARGET synapsys)
        pkg_check_modules(static REQUIRED IMPORTED_TARGET synapsys-static)"""
    project = BOTH_TARGETS.replace("find_package(synapsys 1.0 REQUIRED)", modules)
    project = project.replace("synapsys::synapsys", "PkgConfig::shared")
    build_with_cmake(
        tmp_path, project.replace("synapsys::", "PkgConfig::"), f"-DCMAKE_PREFIX_PATH={prefix}"
    )


def test_find_package_keeps_to_a_range(prefix, tmp_path):
    for number, (versions, found) in enumerate(
        [("0.1...<1.0", 0), ("1...<2", 0), ("1...<99", 1), ("99", 0)]
    ):
        (tmp_path / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.19)\nproject(range C)\n"
            f'find_package(synapsys {versions} QUIET)\nmessage(STATUS "found ${{synapsys_FOUND}}")'
        )
        assert f"found {found}" in shell(
            f"cmake -B {number} -DCMAKE_PREFIX_PATH={prefix}", tmp_path
        )


def test_products_are_collected_from_wherever_cargo_puts_them(tmp_path):
    """With a crate of the same name and no dependencies, to save minutes."""
    (tmp_path / "lib.rs").touch()
    (tmp_path / "Cargo.toml").write_text(
        '[package]\nname = "synapsys"\nversion = "7.0.0"\nedition = "2024"\n'
        '[lib]\npath = "lib.rs"\ncrate-type = ["cdylib", "staticlib"]\n'
    )
    shell(
        f"cargo generate-lockfile && '{ROOT}/packaging/cargo-build.sh' target",
        tmp_path,
        CARGO_BUILD_BUILD_DIR=tmp_path / "elsewhere",
        CARGO_BUILD_TARGET=shell("rustc --print host-tuple", ROOT).strip(),
    )
    for suffix in ("a", "so", "so.1"):
        assert (tmp_path / f"target/release/libsynapsys.{suffix}").exists()


def test_a_rust_program_by_git_url(repository, tmp_path):
    program = tmp_path / "worker"
    program.mkdir()
    works(with_cargo(CARGO_ADD, program, REPOSITORY=repository))
    assert "cbindgen" not in (program / "Cargo.lock").read_text()
    assert " synapsys_" not in shell("nm target/outside/debug/worker", ROOT)


def test_fetch_content_and_pkg_config_by_git_url(repository, cargo_cache, tmp_path):
    project = BOTH_TARGETS.replace("find_package(synapsys 1.0 REQUIRED)", FETCH_CONTENT)
    build_with_cmake(
        tmp_path, project, f"-DREPOSITORY={repository} -DSYNAPSYS_CARGO_TARGET_DIR={cargo_cache}"
    )
    # The clone that CMake made and built is installed too, which saves a second build.
    archive = tmp_path / "build/_deps/synapsys-build/libsynapsys.a"
    products = f"INSTALL_BUILDS= RELEASE={cargo_cache}/release ARCHIVE={archive}"
    shell(
        f"make install {products} PREFIX={tmp_path}/.local", tmp_path / "build/_deps/synapsys-src"
    )
    build_with_pkg_config(tmp_path)


def test_a_go_module_from_a_clone(prefix, repository, tmp_path):
    shell(f"git clone --quiet {repository} checkout", tmp_path)
    module = shutil.copytree(ROOT / "bindings/go/examples/worker", tmp_path / "module")
    variables = {"CHECKOUT": tmp_path / "checkout", "PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    shell(f"go mod init worker\n{GO_BUILD}", module, **variables)
    both_work(module, LD_LIBRARY_PATH=prefix / "lib")


@pytest.mark.parametrize("way", range(3), ids=["folder", "git", "wheel"])
def test_python(way, request, tmp_path):
    command, variables = PIP.splitlines()[way].replace("target/wheels", str(tmp_path)), {}
    if "git+" in command:
        variables["REPOSITORY"] = request.getfixturevalue("repository")
        variables["CARGO_TARGET_DIR"] = request.getfixturevalue("cargo_cache")
        variables["TMPDIR"] = tmp_path
    elif "pip wheel" in command:
        command += f"\npip install --no-index {tmp_path}/libsynapsys-*-py3-none-linux_*.whl"
    venv = tmp_path / "venv"
    shell(f"'{sys.executable}' -m venv {venv}\nPATH={venv}/bin:$PATH\n{command}", ROOT, **variables)
    works(venv / "bin/python", shutil.copy(ROOT / "bindings/python/examples/worker.py", tmp_path))
    assert list(venv.glob("lib/*/site-packages/libsynapsys/py.typed"))
    (metadata,) = venv.glob("lib/*/site-packages/libsynapsys-*/METADATA")
    assert "License-File: THIRD-PARTY-NOTICES.txt" in metadata.read_text()


@pytest.mark.parametrize("libdir", ["lib/multi-arch", "/opt/my apps/lib/multi-arch"])
def test_destdir_libdir_and_uninstall(libdir, tmp_path):
    options = f"DESTDIR='{tmp_path}' PREFIX='/opt/my apps/' LIBDIR='{libdir}'"
    shell(f"make install {options}", ROOT)
    staged = tmp_path / "opt/my apps"
    is_a_whole_installation(staged, "lib/multi-arch")
    flags = shell(
        "pkg-config --cflags --libs synapsys",
        ROOT,
        PKG_CONFIG_PATH=staged / "lib/multi-arch/pkgconfig",
    )
    assert shlex.split(flags) == [
        "-I/opt/my apps/include",
        "-L/opt/my apps/lib/multi-arch",
        "-lsynapsys",
    ]
    assert (
        "/../../include"
        in (staged / "lib/multi-arch/cmake/synapsys/synapsys-config.cmake").read_text()
    )
    shell(f"make uninstall {options}", ROOT)
    assert files_under(tmp_path) == set()


def test_the_static_library_links_beside_rust_and_openssl(prefix, https, pki, tmp_path):
    shell(
        f"rustc -O -Clto --crate-type=staticlib '{ROOT}/tests/data/other.rs' -o libother.a",
        tmp_path,
    )
    ours, others = f"{prefix}/lib/libsynapsys.a", "libother.a -l:libssl.a -l:libcrypto.a"
    for libraries in (f"{ours} {others}", f"{others} {ours}"):
        shell(
            f"cc '{ROOT}/tests/c/neighbours.c' -I{prefix}/include {libraries} -lpthread -ldl -lm",
            tmp_path,
        )
        command = [tmp_path / "a.out", "all_three_work_in_one_program"]
        with Program(command, ca_file=pki / "ca.pem", **https.settings) as program:
            program.succeeds()
