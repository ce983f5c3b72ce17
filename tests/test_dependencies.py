"""What the library is built from."""

import re

import pytest

from harness import ROOT
from harness.outside import shell


def packages(options):
    """Maps the name of each package in a build to its features."""
    tree = shell(f"cargo tree --locked --prefix none --format '{{p}} [{{f}}]' {options}", ROOT)
    rows = re.findall(r"^(\S+) .*\[(.*)\]", tree, re.MULTILINE)
    return {name: features.split(",") for name, features in rows}


@pytest.mark.parametrize("name", ["tokio", "reqwest", "serde_json", "once_cell", "libc"])
def test_the_core_is_built_on(name):
    assert name in packages("--package synapsys --edges normal --depth 1")
    assert any(f"{name}::" in path.read_text() for path in ROOT.glob("src/**/*.rs"))


def test_cbindgen_makes_the_header():
    assert "cbindgen" in packages("--package libsynapsys --edges build --depth 1")
    assert "cbindgen::" in (ROOT / "build.rs").read_text()


def test_tokio_brings_no_signal_handler():
    features = packages("--package libsynapsys --edges normal")["tokio"]
    assert "rt" in features and not {"signal", "process"} & set(features)


def test_ring_can_take_the_place_of_aws_lc():
    usual = packages("--package synapsys --edges normal")
    assert "aws-lc-rs" in usual and "ring" not in usual
    other = packages("--package synapsys --edges normal --no-default-features --features ring")
    assert "ring" in other and "aws-lc-rs" not in other
