"""The manual matches the code. test_install.py runs its commands."""

import json
import re

import pytest

from harness import ROOT
from harness.docs import PAGES, samples

# Each of these is built and run by a test.
EXAMPLES = [
    "examples-c/worker.c",
    "examples-c/recipes.c",
    "examples-c/existing.c",
    "examples-cpp/worker.cpp",
    "examples-cpp/service.cpp",
    "tests/cpp/bodies.cpp",
    "packaging/synapsys.toml",
    "packaging/synapsys.service",
    "examples-rust/worker.rs",
    "examples-rust/tasks.rs",
    "bindings/go/examples/worker/main.go",
    "bindings/go/synapsystest/synapsystest_test.go",
    "bindings/python/tests/test_testing.py",
    "bindings/ruby/examples/worker.rb",
    "bindings/frameworks/rails_app/config/initializers/synapsys.rb",
    "bindings/frameworks/rails_app/config/puma/plugin/synapsys.rb",
    "bindings/frameworks/rails_app/config/puma.rb",
    "bindings/frameworks/rails_app/lib/tasks/synapsys.rake",
    "bindings/ruby/examples/ticker_test.rb",
    "bindings/php/examples/worker.php",
    "bindings/frameworks/symfony/src/Command/WorkerCommand.php",
    "bindings/frameworks/laravel/routes/console.php",
    "bindings/php/examples/TickerTest.php",
    *(str(path.relative_to(ROOT)) for path in ROOT.glob("bindings/python/examples/*.py")),
]


def text_of(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_sample_is_tested(page):
    for origin, language, code in samples(page):
        if language == "json":
            assert "processes" in json.loads(code)
        elif origin == "run by tests/test_command.py":
            assert f'samples("{page.relative_to(ROOT)}")' in text_of("tests/test_command.py")
        elif origin in EXAMPLES:
            assert code in (ROOT / origin).read_text(), f"differs from {origin}"
        elif origin.startswith("run by "):
            assert f'commands("docs/{page.name}")' in text_of(origin.removeprefix("run by "))
        else:
            lines = [line.split("#")[0].strip() for line in code.splitlines()]
            assert set(lines) <= set(text_of(".ci/run").splitlines()), f"nothing runs {code}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(`+).*?\1", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", prose):
        headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(), re.MULTILINE)
        assert not anchor or anchor in [title.lower().replace(" ", "-") for title in headings]


def test_troubleshooting_quotes_real_messages():
    source = text_of("src/**/*.rs", "command/src/**/*.rs")
    cells = re.findall(r"^\| (`.*?) \|", text_of("docs/troubleshooting.md"), re.MULTILINE)
    messages = re.findall(r"`(.*?)`", "".join(cells))
    assert messages and [message for message in messages if message not in source] == []


def test_every_setting_is_documented(server, puppet):
    documented = text_of("docs/settings.md")
    assert [
        key for key in puppet(server).status()["settings"] if f"`{key}`" not in documented
    ] == []
