"""The C API through ctypes. A test checks these declarations against synapsys.h."""

from __future__ import annotations

import ctypes
import json
import os
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

from ._errors import PREFIX, SynapsysConfigError, SynapsysStartupError

OK = 0
ERR_UNREACHABLE = -4
ERR_SYSTEM = -7
ERR_INTERNAL = -8
ENDLESS, PROGRESSIVE = 1, 2
STDOUT, STDERR = 1, 2
EVENT_START, EVENT_STOP, EVENT_SHUTDOWN, EVENT_LOG = 1, 2, 3, 4
LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR = 1, 2, 3, 4
FOREVER = -1


class Error(ctypes.Structure):
    _fields_ = (("message", c_char * 512),)


class Event(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("level", c_int32), ("text", c_char * 1024))


# Each function's result, and then its arguments.
SIGNATURES: dict[str, list[Any]] = {
    "synapsys_version": [c_char_p],
    "synapsys_result_text": [c_char_p, c_int32],
    "synapsys_worker_new": [c_void_p],
    "synapsys_worker_set": [c_int32, c_void_p, c_char_p, c_char_p, POINTER(Error)],
    "synapsys_worker_register": [
        c_int32,
        c_void_p,
        c_char_p,
        c_int32,
        c_void_p,
        c_void_p,
        POINTER(Error),
    ],
    "synapsys_worker_set_state_known": [c_int32, c_void_p, c_char_p, c_bool],
    "synapsys_worker_start": [c_int32, c_void_p, POINTER(Error)],
    "synapsys_worker_accept": [c_int32, c_void_p, c_char_p, c_int32, POINTER(c_void_p)],
    "synapsys_worker_next_event": [c_int32, c_void_p, c_int32, POINTER(Event)],
    "synapsys_worker_status": [c_int64, c_void_p, c_char_p, c_size_t],
    "synapsys_worker_request_shutdown": [None, c_void_p],
    "synapsys_worker_shutdown": [c_int32, c_void_p, c_int32],
    "synapsys_worker_free": [None, c_void_p],
    "synapsys_run_id": [c_int64, c_void_p],
    "synapsys_run_should_stop": [c_bool, c_void_p],
    "synapsys_run_write": [c_int32, c_void_p, c_int32, c_char_p, c_size_t],
    "synapsys_run_open_output": [c_int32, c_void_p, c_int32],
    "synapsys_run_complete": [c_int32, c_void_p],
    "synapsys_run_fail": [c_int32, c_void_p, c_char_p],
    "synapsys_run_free": [None, c_void_p],
}


def _load(loader: type[ctypes.CDLL]) -> ctypes.CDLL:
    loaded = loader(os.path.join(os.path.dirname(__file__), "libsynapsys.so"))
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


library = _load(ctypes.CDLL)
# Keeps the GIL. Beside a busy thread, giving it up would cost 5 ms for each print.
_write = _load(ctypes.PyDLL).synapsys_run_write


def encode(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _c_string(text: str, what: str) -> bytes:
    if "\0" in text:
        raise SynapsysConfigError(f"{PREFIX}{what} must not contain a NUL character")
    # A lone surrogate becomes invalid UTF-8, which the library refuses by name.
    return text.encode("utf-8", "surrogatepass")


class NativeRun:
    """Freed only when nothing refers to it, so a write that comes late is merely refused."""

    def __init__(self, handle: int | None) -> None:
        self._handle, self._free = handle, library.synapsys_run_free
        self.id: int = library.synapsys_run_id(handle)

    def __del__(self) -> None:
        self._free(self._handle)

    def should_stop(self) -> bool:
        return bool(library.synapsys_run_should_stop(self._handle))

    def write(self, stream: int, data: bytes) -> None:
        _write(self._handle, stream, data, len(data))

    def open_output(self, stream: int) -> int:
        descriptor: int = library.synapsys_run_open_output(self._handle, stream)
        if descriptor < 0:
            why = library.synapsys_result_text(descriptor).decode()
            raise OSError(f"{PREFIX}cannot open the run's output: {why}")
        return descriptor

    def report(self, failure: str | None) -> None:
        if failure is None:
            library.synapsys_run_complete(self._handle)
        else:
            library.synapsys_run_fail(self._handle, encode(failure.replace("\0", "\\0")))


class NativeWorker:
    """Freed only when nothing refers to it, so never beside another call."""

    def __init__(self) -> None:
        self._handle, self._free = library.synapsys_worker_new(), library.synapsys_worker_free

    def __del__(self) -> None:
        self._free(self._handle)

    def _call(self, function: Any, *arguments: object) -> None:
        error = Error()
        result = function(self._handle, *arguments, error)
        if result in (ERR_UNREACHABLE, ERR_SYSTEM, ERR_INTERNAL):
            raise SynapsysStartupError(error.message.decode())
        if result != OK:
            raise SynapsysConfigError(error.message.decode())

    def set(self, key: str, value: str) -> None:
        self._call(library.synapsys_worker_set, _c_string(key, "a key"), _c_string(value, key))

    def register(self, name: str, kind: int) -> None:
        self._call(library.synapsys_worker_register, _c_string(name, "a name"), kind, None, None)

    def set_state_known(self, name: str, known: bool) -> None:
        library.synapsys_worker_set_state_known(self._handle, name.encode(), known)

    def start(self) -> None:
        self._call(library.synapsys_worker_start)

    def accept(self, name: str) -> NativeRun | None:
        run = c_void_p()
        result = library.synapsys_worker_accept(self._handle, name.encode(), 0, run)
        return NativeRun(run.value) if result == OK else None

    def next_event(self, timeout_ms: int) -> Event | None:
        event = Event()
        result = library.synapsys_worker_next_event(self._handle, timeout_ms, event)
        return event if result == OK else None

    def status(self) -> dict[str, Any]:
        size = 4096
        while True:
            text = ctypes.create_string_buffer(size)
            length = library.synapsys_worker_status(self._handle, text, size)
            if length < size:
                return dict(json.loads(text.value))
            size = length + 4096

    def request_shutdown(self) -> None:
        library.synapsys_worker_request_shutdown(self._handle)

    def shutdown(self, timeout_ms: int) -> None:
        library.synapsys_worker_shutdown(self._handle, timeout_ms)
