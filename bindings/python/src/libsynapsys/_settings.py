"""Keyword arguments as the library's settings, and back. The library judges the values."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from datetime import timedelta
from types import MappingProxyType
from typing import Any, Union

from . import _native
from ._errors import PREFIX, SynapsysConfigError
from ._native import NativeWorker

# A number is milliseconds, unless it comes from `Synapsys.config`.
Duration = Union[str, float, timedelta]

_KINDS = {key.replace("-", "_"): kind for key, kind in _native.settings().items()}
_DEFAULTS = {"framework": "python", "log_target": "events"}
# Whoever gives a smaller number of milliseconds has probably meant seconds.
_LEAST_BARE_NUMBER = 100


class _Seconds(float):
    """A duration in `config`. Its type gives its unit, for when it is passed back."""


class _WholeSeconds(int):
    """Like `_Seconds`."""


@contextlib.contextmanager
def naming_keywords() -> Iterator[None]:
    """Makes the library's complaints say `core_url`, as the caller did, for `core-url`."""
    try:
        yield
    except SynapsysConfigError as error:
        message = str(error)
        for keyword in sorted(_KINDS, key=len, reverse=True):
            message = message.replace(keyword.replace("_", "-"), keyword)
        raise SynapsysConfigError(message) from None


def _with_unit(keyword: str, duration: object) -> object:
    """Returns a number or a `timedelta` as text, and anything else as it is."""
    if isinstance(duration, timedelta):
        duration = _Seconds(duration.total_seconds())
    if isinstance(duration, (_Seconds, _WholeSeconds)):
        return f"{duration * 1_000_000:.0f}us"
    if not isinstance(duration, (int, float)) or isinstance(duration, bool):
        return duration
    if 0 < duration < _LEAST_BARE_NUMBER:
        raise SynapsysConfigError(
            f"{PREFIX}{keyword}={duration} is ambiguous: write "
            f'"{duration}s" for seconds or "{duration}ms" for milliseconds, or give a timedelta'
        )
    return f"{duration * 1000:.0f}us"


def _text(keyword: str, value: object) -> str:
    if _KINDS[keyword] == _native.SETTING_DURATION:
        value = _with_unit(keyword, value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, (str, int)):
        return value if isinstance(value, str) else str(value)
    raise SynapsysConfigError(f"{PREFIX}{keyword} cannot be of type {type(value).__name__}")


def _value(native: NativeWorker, keyword: str) -> Any:
    text, kind = native.get(keyword.replace("_", "-")), _KINDS[keyword]
    if kind == _native.SETTING_DURATION:
        return _Seconds(int(text.removesuffix("ms")) / 1000)
    if kind == _native.SETTING_NUMBER:
        return int(text)
    return text == "true" if kind == _native.SETTING_BOOLEAN else text or None


def seconds(timeout: Duration) -> float:
    native = NativeWorker()
    with naming_keywords():
        native.set("shutdown-timeout", _text("shutdown_timeout", _with_unit("timeout", timeout)))
    return float(_value(native, "shutdown_timeout"))


class Settings:
    """Fixed when it is made, the environment included, so that every start gets the same."""

    def __init__(self, keywords: Mapping[str, object]) -> None:
        for unknown in keywords.keys() - _KINDS:
            known = ", ".join(_KINDS)
            raise SynapsysConfigError(f"{PREFIX}unknown setting {unknown!r}; there are {known}")
        texts = {name: _text(name, value) for name, value in keywords.items() if value is not None}
        given = {name: text for name, text in texts.items() if text.strip()}
        self.template = NativeWorker()
        with naming_keywords():
            for name, text in {**_DEFAULTS, **given}.items():
                self.template.set(name.replace("_", "-"), text)
            self.template.fix_environment()

        readable = (name for name, kind in _KINDS.items() if kind != _native.SETTING_SECRET)
        public = {name: _value(self.template, name) for name in readable}
        public["heartbeat_interval"] = _WholeSeconds(public["heartbeat_interval"])
        self.public: Mapping[str, Any] = MappingProxyType(public)
