"""A fixture that fails a test on any sanitizer's report, even from a program that it kills."""

import os
from collections.abc import Iterator

import pytest

VARIABLES = ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS")
# The settings for a program that is meant to draw a report, which then does not fail its test.
REPORT_TO_STDERR = dict.fromkeys(VARIABLES, "")


@pytest.fixture(autouse=True)
def sanitizer_reports(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[None]:
    folder = tmp_path_factory.mktemp("sanitizer-reports")
    for name in VARIABLES:
        # ThreadSanitizer would otherwise sleep for a second at each exit.
        options = f"atexit_sleep_ms=0:{os.environ.get(name, '')}:log_path='{folder}/report'"
        monkeypatch.setenv(name, options)
    yield
    text = "".join(path.read_text(errors="replace") for path in folder.iterdir())
    if any(mark in text for mark in ("Sanitizer:", "runtime error:")):
        pytest.fail(text, pytrace=False)
