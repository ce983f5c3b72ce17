"""What a release copies from one source is current, and the build suits each system."""

import json
import os
import re
import shutil
import subprocess

import pytest

from harness import ROOT
from harness.outside import VERSION, commit_all, files_under, git_url, shell


@pytest.mark.parametrize(
    "file", ["python/pyproject.toml", "ruby/libsynapsys.gemspec", "php/composer.json"]
)
def test_the_version_is_the_one_in_cargo_toml(file):
    text = (ROOT / "bindings" / file).read_text()
    assert re.findall(r"\bversion\W+([\d.]+)", text) == [VERSION], "run `make version`"


def test_the_changelog_begins_with_this_version():
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == VERSION


@pytest.mark.parametrize("binding", ["go", "php", "python", "ruby"])
def test_a_binding_that_is_copied_alone_has_the_licence(binding):
    assert (ROOT / "bindings" / binding / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()


def test_the_notices_name_every_crate_that_ships():
    targets = re.findall(r'"(\w+-\w+-[\w-]+)",\n', (ROOT / "packaging/about.toml").read_text())
    options = " ".join(f"--target {target}" for target in targets)
    tree = shell(
        f"cargo tree --locked --workspace -e normal,no-proc-macro --prefix none {options}", ROOT
    )
    crates = {f"{name} {at}" for name, at in re.findall(r"^(\S+) v(\S+)$", tree, re.MULTILINE)}
    named = set(
        re.findall(r"^    (\S+ \S+)$", (ROOT / "THIRD-PARTY-NOTICES.txt").read_text(), re.M)
    )
    assert len(crates) > 50 and crates - named == set(), "run `make notices`"


def test_the_notices_name_what_the_toolchains_link():
    notices = (ROOT / "THIRD-PARTY-NOTICES.txt").read_text()
    for crate in ("addr2line", "compiler_builtins", "gimli", "hashbrown", "miniz_oxide", "object"):
        assert f"The licence file of {crate}, in Rust's standard library" in notices
    assert "mingw-w64-crt" in notices and "mingw-w64-libraries/winpthreads" in notices
    assert (ROOT / "bindings/python/THIRD-PARTY-NOTICES.txt").read_text() == notices


def test_composer_gets_the_same_package_from_a_git_url():
    outer, inner = (
        json.loads((ROOT / folder / "composer.json").read_text())
        for folder in (".", "bindings/php")
    )
    for key in ("name", "license", "require"):
        assert outer[key] == inner[key]


def test_the_crate_has_no_bindings_or_test_data():
    listed = shell(
        "cargo package -p synapsys --list --allow-dirty --exclude-lockfile", ROOT
    ).split()
    folders = {name.split("/")[0] for name in listed if "/" in name}
    assert folders == {"src", "docs", "examples-rust"} and "LICENSE" in listed


def test_a_release_is_made_from_the_last_commit(tmp_path):
    copy = tmp_path / "target/committed"
    refresh = f"{ROOT}/packaging/committed.sh target/committed"
    shell("echo target >.gitignore; echo old | tee same edited changed removed", tmp_path)
    commit_all(tmp_path)
    shell(refresh, tmp_path)
    written = (copy / "same").stat().st_mtime_ns
    shell("rm removed; echo new >changed", tmp_path)
    commit_all(tmp_path)
    shell(f"echo new | tee edited .env staged {copy}/stray; git add staged; {refresh}", tmp_path)
    assert files_under(copy) == {".gitignore", "same", "edited", "changed"}
    assert shell("cat edited changed", copy).split() == ["old", "new"]
    assert (copy / "same").stat().st_mtime_ns == written
    assert "A  staged" in shell("git status --short", tmp_path)


@pytest.fixture(params=["awk", "original-awk"])
def awk(request, tmp_path, monkeypatch):
    """The second is that of macOS and the BSDs."""
    (tmp_path / "awk").symlink_to(shell(f"command -v {request.param}", ROOT).strip())
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


@pytest.fixture
def install(tmp_path):
    """A command that installs under `root`, with empty files for the products of macOS."""
    shell("touch libsynapsys.dylib libsynapsys.a synapsys synapsys-devcore", tmp_path)
    products = f"INSTALL_BUILDS= RELEASE={tmp_path} ARCHIVE={tmp_path}/libsynapsys.a"
    return f"make install SYSTEM=Darwin {products} DESTDIR={tmp_path}/root"


@pytest.mark.parametrize("goal", ["install", "uninstall"])
def test_an_empty_prefix_is_refused(goal, install, tmp_path):
    command = install.replace("make install", f"make {goal}")
    assert "PREFIX is empty" in shell(f"! {command} PREFIX= 2>&1", ROOT)
    assert not (tmp_path / "root").exists()


def test_nothing_is_installed_if_awk_fails(install, tmp_path):
    (tmp_path / "awk").symlink_to(shutil.which("false"))
    assert "path.sh failed" in shell(f"! PATH={tmp_path}:$PATH {install} PREFIX=/opt 2>&1", ROOT)
    assert not (tmp_path / "root").exists()


def test_untracked_files_are_not_installed(install, tmp_path):
    git_url(tmp_path)
    shell(f"touch docs/mine.md include/synapsys/mine.hpp; {install}", tmp_path / "origin")
    names = {path.name for path in (tmp_path / "root").rglob("*")}
    assert "install.md" in names and not names & {"mine.md", "mine.hpp"}


@pytest.mark.parametrize("path", ["/", "/a/b/", "/a/../../c d", "x/./y", "..", "/a/b/1.0", "/a/bc"])
def test_paths_without_gnu_tools(path, awk):
    def plain(*paths):
        return subprocess.check_output([ROOT / "packaging/path.sh", *paths], text=True)[:-1]

    assert plain(path) == os.path.abspath(path)
    assert plain(path, "/a/b") == os.path.relpath(path, "/a/b")


def test_an_install_for_macos_has_its_names(install, awk, tmp_path):
    shell(f"{install} PREFIX=/prefix", ROOT)
    lib = tmp_path / "root/prefix/lib"
    assert os.readlink(lib / "libsynapsys.dylib") == "libsynapsys.1.dylib"
    assert os.readlink(lib / "libsynapsys.1.dylib") == f"libsynapsys.1.{VERSION}.dylib"
    assert ".so" not in shell("cat pkgconfig/* cmake/synapsys/*config.cmake", lib)
