"""How a callable can be called. The usual ones need no `inspect`, which is slow to import."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType

# Flags of a code object.
_VARIADIC, _GENERATOR, _ASYNC_GENERATOR = 0x04, 0x20, 0x200


class Shape:
    def __init__(self, least: int, most: int, is_variadic: bool, is_generator: bool) -> None:
        self.is_variadic, self.is_generator = is_variadic, is_generator
        self.takes_none = least == 0
        self.takes_one = least <= 1 and (most >= 1 or is_variadic)


def shape_of(function: Callable[..., object]) -> Shape:
    # A decorator leaves attributes, which may stand for another signature.
    if type(function) is not FunctionType or vars(function) or function.__code__.co_kwonlyargcount:
        return inspected(function)
    flags, most = function.__code__.co_flags, function.__code__.co_argcount
    least = most - len(function.__defaults__ or ())
    return Shape(
        least, most, bool(flags & _VARIADIC), bool(flags & (_GENERATOR | _ASYNC_GENERATOR))
    )


def inspected(function: Callable[..., object]) -> Shape:
    import inspect

    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-ins have none.
        parameters = []
    positional = [it for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]
    needs_keyword = any(it.kind is it.KEYWORD_ONLY and it.default is it.empty for it in parameters)
    return Shape(
        2 if needs_keyword else sum(it.default is it.empty for it in positional),
        len(positional),
        any(it.kind is it.VAR_POSITIONAL for it in parameters),
        inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function),
    )
