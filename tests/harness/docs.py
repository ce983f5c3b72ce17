"""The code samples in the manual."""

import re
from typing import NamedTuple

from . import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


class Sample(NamedTuple):
    origin: str  # The comment above it: a file that it is quoted from, or the test that runs it.
    language: str
    code: str


def samples(page):
    pattern = r"(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)```"
    return [Sample(*found) for found in re.findall(pattern, (ROOT / page).read_text(), re.DOTALL)]


def commands(page):
    return [sample.code for sample in samples(page) if sample.origin.startswith("run by")]
