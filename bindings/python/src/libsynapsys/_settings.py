"""Keyword arguments as the library's settings, and back. The library judges the values."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from datetime import timedelta
from types import MappingProxyType
from typing import Any, Union

from ._errors import PREFIX, SynapsysConfigError
from ._native import NativeWorker

# A number is milliseconds.
Duration = Union[str, float, timedelta]

_KEYWORDS = ["core_token", *(key.replace("-", "_") for key in NativeWorker().status()["settings"])]
_DURATIONS = ("heartbeat_interval", "connect_timeout", "request_timeout", "shutdown_timeout")
_TOKENS = ("core_token", "core_token_file")
_DEFAULTS = {"framework": "python", "log_target": "events"}


@contextlib.contextmanager
def naming_keywords() -> Iterator[None]:
    """Makes the library's complaints say `core_url`, as the caller did, for `core-url`."""
    try:
        yield
    except SynapsysConfigError as error:
        message = str(error)
        for keyword in sorted(_KEYWORDS, key=len, reverse=True):
            message = message.replace(keyword.replace("_", "-"), keyword)
        raise SynapsysConfigError(message) from None


def _text(keyword: str, value: object) -> str:
    if keyword in _DURATIONS and isinstance(value, timedelta):
        value = value / timedelta(milliseconds=1)
    if keyword in _DURATIONS and isinstance(value, (int, float)) and not isinstance(value, bool):
        return f"{value * 1000:.0f}us"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, (str, int)):
        return value if isinstance(value, str) else str(value)
    raise SynapsysConfigError(f"{PREFIX}{keyword} cannot be of type {type(value).__name__}")


def _milliseconds(settings: Mapping[str, Any], key: str) -> int:
    return int(settings[key].removesuffix("ms"))


def budget_ms(timeout: Duration) -> int:
    native = NativeWorker()
    with naming_keywords():
        native.set("shutdown-timeout", _text("shutdown_timeout", timeout))
    return _milliseconds(native.status()["settings"], "shutdown-timeout")


class Settings:
    """Fixed when it is made, the environment included, so that every start gets the same."""

    def __init__(self, keywords: Mapping[str, object]) -> None:
        for unknown in keywords.keys() - _KEYWORDS:
            known = ", ".join(_KEYWORDS)
            raise SynapsysConfigError(f"{PREFIX}unknown setting {unknown!r}; there are {known}")
        texts = {name: _text(name, value) for name, value in keywords.items() if value is not None}
        given = {name: text for name, text in texts.items() if text.strip()}
        overridden = _TOKENS if given.keys() & _TOKENS else ()
        variables = {name: os.environ.get(f"SYNAPSYS_{name.upper()}", "") for name in _KEYWORDS}
        inherited = {name: text for name, text in variables.items() if name not in overridden}
        self._texts = {**inherited, **_DEFAULTS, **given}

        resolved = self.new_worker().status()["settings"]
        public = {key.replace("-", "_"): value for key, value in resolved.items()}
        public.update({name: _milliseconds(public, name) / 1000 for name in _DURATIONS})
        public["heartbeat_interval"] = int(public["heartbeat_interval"])
        self.public: Mapping[str, Any] = MappingProxyType(public)
        self.budget_ms = _milliseconds(resolved, "shutdown-timeout")

    def new_worker(self) -> NativeWorker:
        native = NativeWorker()
        with naming_keywords():
            for name, text in self._texts.items():
                native.set(name.replace("_", "-"), text)
        return native
