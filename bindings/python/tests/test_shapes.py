"""The quick way to tell how a job is called agrees with calling it."""

import functools
import inspect
import itertools
import subprocess
import sys

import pytest

from libsynapsys._shapes import inspected, shape_of

PARAMETERS = ["", "a", "a=1", "a, b", "a, b=1", "a, /", "*a", "a, *b", "*, a", "*, a=1", "**a"]
BODIES = ["def f({}): pass", "def f({}): yield", "async def f({}): pass", "async def f({}): yield"]


def binds(function, *arguments):
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


@pytest.mark.parametrize(("body", "parameters"), list(itertools.product(BODIES, PARAMETERS)))
def test_plain_and_decorated_functions(body, parameters):
    exec(body.format(parameters), names := {})
    plain = names["f"]
    assert vars(shape_of(plain)) == vars(inspected(plain))
    assert shape_of(plain).is_generator == ("yield" in body)
    for function in (plain, functools.wraps(plain)(lambda *_: None), functools.partial(plain)):
        shape = shape_of(function)
        assert (shape.takes_none, shape.takes_one) == (binds(plain), binds(plain, None))


def test_slow_modules_are_not_imported_until_they_are_needed():
    code = """if True:
        import logging, sys  # What `logging` imports depends on the version.
        before = set(sys.modules)
        import libsynapsys
        libsynapsys.Synapsys().register_endless(lambda stop: None, name="a")
        slow = {"asyncio", "dataclasses", "datetime", "json"} & set(sys.modules) - before
        assert not slow, slow
        import dataclasses
        from libsynapsys import *
        assert dataclasses.is_dataclass(RegisteredProcess)
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
