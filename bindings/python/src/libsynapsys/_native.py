"""The C API through ctypes. A test checks these declarations against synapsys.h."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from typing import Any, Literal

from ._errors import PREFIX, SynapsysConfigError, SynapsysError, SynapsysStartupError
from ._platform import LIBRARY

OK, TIMEOUT = 0, 1
ERR_ARGUMENT, ERR_CONFIG = -1, -2
ERR_LIMIT = -5
ENDLESS, PROGRESSIVE = 1, 2
STDOUT, STDERR = 1, 2
EVENT_START, EVENT_STOP, EVENT_STARTED, EVENT_FINISHED, EVENT_MESSAGES = 1, 2, 5, 6, 7
EVENT_BEGIN = 8
LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR = 1, 2, 3, 4
SETTING_SECRET, SETTING_BOOLEAN, SETTING_DURATION, SETTING_NUMBER = 2, 3, 4, 5
STOP_OPERATOR, STOP_SHUTDOWN, STOP_HOST = 1, 2, 3

StopReason = Literal["operator", "shutdown", "host"]
_STOP_REASONS: dict[int, StopReason] = {
    STOP_OPERATOR: "operator",
    STOP_SHUTDOWN: "shutdown",
    STOP_HOST: "host",
}


class Error(ctypes.Structure):
    _fields_ = (("message", c_char * 512),)


class Event(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("level", c_int32), ("text", c_char * 1024))


_CALL = [c_int32, c_void_p]
# Each function's result, and then its arguments.
SIGNATURES: dict[str, list[Any]] = {
    "synapsys_version": [c_char_p],
    "synapsys_result_text": [c_char_p, c_int32],
    "synapsys_setting_key": [c_char_p, c_size_t],
    "synapsys_setting_kind": [c_int32, c_size_t],
    "synapsys_worker_new": [c_void_p],
    "synapsys_worker_set": [*_CALL, c_char_p, c_char_p, POINTER(Error)],
    "synapsys_worker_get": [c_int64, c_void_p, c_char_p, c_char_p, c_size_t],
    "synapsys_worker_fix_environment": [*_CALL, POINTER(Error)],
    "synapsys_worker_check_settings": [*_CALL, POINTER(Error)],
    "synapsys_worker_copy_settings": [*_CALL, c_void_p],
    "synapsys_worker_queue_messages": _CALL,
    "synapsys_worker_register": [*_CALL, c_char_p, c_int32, c_void_p, c_void_p, POINTER(Error)],
    "synapsys_worker_set_state_known": [*_CALL, c_char_p, c_bool],
    "synapsys_worker_remove": [*_CALL, c_char_p],
    "synapsys_worker_begin_start": [*_CALL, POINTER(Error)],
    "synapsys_worker_event_fd": _CALL,
    "synapsys_worker_event_handle": [*_CALL, POINTER(c_void_p)],
    "synapsys_worker_next_event": [*_CALL, c_int32, POINTER(Event)],
    "synapsys_worker_next_message": [*_CALL, POINTER(Event)],
    "synapsys_worker_log": [*_CALL, c_int32, c_char_p],
    "synapsys_worker_reserve": [*_CALL, c_char_p, c_int32, POINTER(c_void_p)],
    "synapsys_worker_status": [c_int64, c_void_p, c_char_p, c_size_t],
    "synapsys_worker_begin_shutdown": [*_CALL, c_int32],
    "synapsys_worker_free": [None, c_void_p],
    "synapsys_run_rehearse": [c_void_p, c_char_p],
    "synapsys_run_transcript": [c_int64, c_void_p, c_char_p, c_size_t],
    "synapsys_run_id": [c_int64, c_void_p],
    "synapsys_run_confirm": _CALL,
    "synapsys_run_wait_to_begin": [*_CALL, c_int32],
    "synapsys_run_set_stop_seen": [*_CALL, c_bool],
    "synapsys_run_rehearse_stop": [*_CALL, c_int32],
    "synapsys_run_stop_reason": _CALL,
    "synapsys_run_begin_stop_hook": [c_bool, c_void_p],
    "synapsys_run_end_stop_hook": _CALL,
    "synapsys_run_write": [*_CALL, c_int32, c_char_p, c_size_t],
    "synapsys_run_write_error": [*_CALL, c_char_p],
    "synapsys_run_open_output": [*_CALL, c_int32],
    "synapsys_run_open_output_handle": [*_CALL, c_int32, POINTER(c_void_p)],
    "synapsys_run_complete": _CALL,
    "synapsys_run_fail": [*_CALL, c_char_p],
    "synapsys_run_free": [None, c_void_p],
}


# The others that take a timeout are only ever given 0.
_MAY_WAIT = ("synapsys_run_confirm", "synapsys_worker_free")


def _load() -> ctypes.CDLL:
    path = os.path.join(os.path.dirname(__file__), LIBRARY)
    # Calls keep the GIL, unless they can wait. Beside a busy thread, giving it up would cost 5 ms.
    loaded, yielding = ctypes.PyDLL(path), ctypes.CDLL(path)
    for name in _MAY_WAIT:
        setattr(loaded, name, getattr(yielding, name))
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


library = _load()
# Converting by `argtypes` would make a print dearer than the official SDK's, so these come ready.
_write = library.synapsys_run_write
_write.argtypes = None  # type: ignore[assignment]
_size = functools.lru_cache(maxsize=1024)(c_size_t.from_param)


def encode(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _message(text: str) -> bytes:
    return encode(text.replace("\0", "\\0"))


def _c_string(text: str, what: str) -> bytes:
    if "\0" in text:
        raise SynapsysConfigError(f"{PREFIX}{what} must not contain a NUL character")
    # A lone surrogate becomes invalid UTF-8, which the library refuses by name.
    return text.encode("utf-8", "surrogatepass")


def _printed(function: Any, *arguments: object) -> str:
    """Calls a function that fills a buffer as snprintf does."""
    size = 256
    while (length := function(*arguments, text := (c_char * size)(), size)) >= size:
        size = length + 4096
    return text.value.decode()


def _checked(result: int, kind: type[Exception], action: str) -> int:
    if result < 0:
        raise kind(f"{PREFIX}cannot {action}: {library.synapsys_result_text(result).decode()}")
    return result


_NO_OUTPUT = OSError, "open the run's output"
_NO_EVENTS = SynapsysStartupError, "wait for events"


def error_for(result: int, message: bytes) -> SynapsysError:
    is_callers = result in (ERR_ARGUMENT, ERR_CONFIG, ERR_LIMIT)
    return (SynapsysConfigError if is_callers else SynapsysStartupError)(message.decode())


def settings() -> dict[str, int]:
    """Each setting's kind, by its key."""
    found: dict[str, int] = {}
    while key := library.synapsys_setting_key(index := len(found)):
        found[key.decode()] = library.synapsys_setting_kind(index)
    return found


class NativeRun:
    """Freed only when nothing refers to it, so a write that comes late is merely refused."""

    def __init__(self, handle: int | None) -> None:
        self._handle, self._free = c_void_p.from_param(handle), library.synapsys_run_free
        self.id: int = library.synapsys_run_id(handle)

    def __del__(self) -> None:
        self._free(self._handle)

    @classmethod
    def rehearse(cls, name: str) -> NativeRun:
        return cls(library.synapsys_run_rehearse(encode(name)))

    def transcript(self) -> str:
        return _printed(library.synapsys_run_transcript, self._handle)

    def confirm(self) -> bool:
        return bool(library.synapsys_run_confirm(self._handle) == OK)

    def must_wait_to_begin(self) -> bool:
        """If so, a BEGIN event will say when to ask again."""
        return bool(library.synapsys_run_wait_to_begin(self._handle, 0) == TIMEOUT)

    def set_stop_seen(self, seen: bool) -> None:
        library.synapsys_run_set_stop_seen(self._handle, seen)

    def rehearse_stop(self) -> None:
        library.synapsys_run_rehearse_stop(self._handle, STOP_OPERATOR)

    def stop_reason(self) -> StopReason:
        """Only for a run that has been asked to stop."""
        return _STOP_REASONS[library.synapsys_run_stop_reason(self._handle)]

    def begin_stop_hook(self) -> bool:
        return bool(library.synapsys_run_begin_stop_hook(self._handle))

    def end_stop_hook(self) -> None:
        library.synapsys_run_end_stop_hook(self._handle)

    def write(self, stream: int, data: bytes) -> None:
        _write(self._handle, stream, data, _size(len(data)))

    def write_error(self, text: str) -> None:
        if text:
            library.synapsys_run_write_error(self._handle, _message(text))

    def open_output(self, stream: int) -> int:
        return _checked(library.synapsys_run_open_output(self._handle, stream), *_NO_OUTPUT)

    def open_output_handle(self, stream: int) -> int:
        result = library.synapsys_run_open_output_handle(self._handle, stream, it := c_void_p())
        return _checked(it.value or result, *_NO_OUTPUT)

    def report(self, failure: str | None) -> None:
        if failure is None:
            library.synapsys_run_complete(self._handle)
        else:
            library.synapsys_run_fail(self._handle, _message(failure))


class NativeWorker:
    """Freed only when nothing refers to it, so never beside another call."""

    def __init__(self, like: NativeWorker | None = None) -> None:
        self._handle, self._free = library.synapsys_worker_new(), library.synapsys_worker_free
        library.synapsys_worker_queue_messages(self._handle)
        if like is not None:
            library.synapsys_worker_copy_settings(self._handle, like._handle)

    def __del__(self) -> None:
        self._free(self._handle)

    def _call(self, function: Any, *arguments: object) -> None:
        if result := function(self._handle, *arguments, error := Error()):
            raise error_for(result, error.message)

    def set(self, key: str, value: str) -> None:
        self._call(library.synapsys_worker_set, key.encode(), _c_string(value, key))

    def get(self, key: str) -> str:
        return _printed(library.synapsys_worker_get, self._handle, key.encode())

    def fix_environment(self) -> None:
        self._call(library.synapsys_worker_fix_environment)

    def check_settings(self) -> None:
        self._call(library.synapsys_worker_check_settings)

    def register(self, name: str, kind: int) -> None:
        self._call(library.synapsys_worker_register, _c_string(name, "a name"), kind, None, None)

    def set_state_known(self, name: str, known: bool) -> None:
        library.synapsys_worker_set_state_known(self._handle, name.encode(), known)

    def remove(self, name: str) -> None:
        library.synapsys_worker_remove(self._handle, name.encode())

    def begin_start(self) -> None:
        self._call(library.synapsys_worker_begin_start)

    def begin_shutdown(self, timeout_ms: int) -> None:
        library.synapsys_worker_begin_shutdown(self._handle, timeout_ms)

    def event_fd(self) -> int:
        return _checked(library.synapsys_worker_event_fd(self._handle), *_NO_EVENTS)

    def event_handle(self) -> int:
        result = library.synapsys_worker_event_handle(self._handle, it := c_void_p())
        return _checked(it.value or result, *_NO_EVENTS)

    def next_event(self) -> Event | None:
        return None if library.synapsys_worker_next_event(self._handle, 0, it := Event()) else it

    def next_message(self) -> Event | None:
        return None if library.synapsys_worker_next_message(self._handle, it := Event()) else it

    def log(self, level: int, message: str) -> None:
        library.synapsys_worker_log(self._handle, level, _message(message))

    def reserve(self, name: bytes) -> NativeRun | None:
        result = library.synapsys_worker_reserve(self._handle, name, 0, run := c_void_p())
        return NativeRun(run.value) if result == OK else None

    def status(self) -> str:
        return _printed(library.synapsys_worker_status, self._handle)
