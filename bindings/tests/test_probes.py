"""The probes in Ruby and PHP keep to the checklist."""

import pytest

from harness import ROOT
from harness.conform import assert_conforms


@pytest.mark.parametrize("language", ["ruby", "php"])
def test_the_probe_conforms(language):
    assert_conforms(ROOT / f"target/probe-{language}")
