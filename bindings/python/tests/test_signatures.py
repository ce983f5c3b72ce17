"""Which functions can be jobs, and which of them are given the signal."""

import functools
import subprocess
import sys

import pytest

from libsynapsys import SynapsysConfigError
from libsynapsys.testing import run_job, start_job


def variants(source):
    exec(source, names := {})
    plain = names["f"]
    return plain, functools.wraps(plain)(lambda *it: plain(*it)), functools.partial(plain)


@pytest.mark.parametrize("prefix", ["", "async "])
def test_a_job_gets_the_signal_if_it_can_take_it(prefix):
    taking = ["a", "a=1", "a, b=1", "a, /"]
    for parameters in [*taking, "", "*, a=1", "**a"]:
        for job in variants(f"{prefix}def f({parameters}): print(locals())"):
            (line,) = run_job(job).output
            assert ("StopSignal" in line) == (parameters in taking)


@pytest.mark.parametrize("prefix", ["", "async "])
def test_what_cannot_be_called_as_a_job_is_refused(prefix):
    for parameters in ["a, b", "*a", "a, *b", "*, a"]:
        for job in variants(f"{prefix}def f({parameters}): pass"):
            with pytest.raises(SynapsysConfigError, match="one StopSignal"):
                start_job(job)
    with pytest.raises(SynapsysConfigError, match="generator"):
        start_job(variants(f"{prefix}def f(): yield")[0])


def test_a_program_without_async_jobs_does_not_import_asyncio():
    code = """if True:
        import sys
        from libsynapsys.testing import run_job
        assert run_job(lambda: 0).state == "idle" and "asyncio" not in sys.modules
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
