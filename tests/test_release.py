"""What a release copies from one source is current, and the build suits each system."""

import os
import re
import subprocess

import pytest

from harness import ROOT
from harness.outside import VERSION, shell


@pytest.mark.parametrize(
    "file", ["python/pyproject.toml", "ruby/libsynapsys.gemspec", "php/composer.json"]
)
def test_the_version_is_the_one_in_cargo_toml(file):
    text = (ROOT / "bindings" / file).read_text()
    assert re.findall(r"\bversion\W+([\d.]+)", text) == [VERSION], "run `make version`"


def test_the_changelog_begins_with_this_version():
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == VERSION


@pytest.mark.parametrize("binding", ["go", "php", "ruby"])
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


@pytest.mark.parametrize("path", ["/", "/a/b/", "/a/../../c d", "x/./y", "..", "/a/b/1.0", "/a/bc"])
def test_paths_without_gnu_tools(path):
    def plain(*paths):
        return subprocess.check_output([ROOT / "packaging/path.sh", *paths], text=True)[:-1]

    assert plain(path) == os.path.abspath(path)
    assert plain(path, "/a/b") == os.path.relpath(path, "/a/b")


def test_an_install_for_macos_has_its_names(tmp_path):
    """With empty files for the products, which cannot be built here."""
    shell("touch libsynapsys.dylib libsynapsys.a synapsys synapsys-devcore", tmp_path)
    products = f"INSTALL_BUILDS= RELEASE={tmp_path} ARCHIVE={tmp_path}/libsynapsys.a"
    shell(f"make install SYSTEM=Darwin {products} PREFIX={tmp_path}/prefix", ROOT)
    lib = tmp_path / "prefix/lib"
    assert os.readlink(lib / "libsynapsys.dylib") == "libsynapsys.1.dylib"
    assert os.readlink(lib / "libsynapsys.1.dylib") == f"libsynapsys.1.{VERSION}.dylib"
    assert ".so" not in shell("cat pkgconfig/* cmake/synapsys/*config.cmake", lib)
