"""A worker that needs only Python and the shared library."""

import ctypes
import signal
import sys
import time
import traceback
from ctypes import c_bool, c_char_p, c_int, c_int32, c_size_t, c_void_p

ENDLESS, STDOUT, TIMEOUT = 1, 1, 1
Body = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)

# Without these types, ctypes would cut each pointer down to an int.
lib = ctypes.CDLL("libsynapsys.so.1")
lib.synapsys_worker_new.restype = c_void_p
lib.synapsys_worker_register.argtypes = [c_void_p, c_char_p, c_int32, Body, c_void_p, c_char_p]
lib.synapsys_run_write.argtypes = [c_void_p, c_int32, c_char_p, c_size_t]
lib.synapsys_run_wait_stop.restype = c_bool


def ticker(run: c_void_p) -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 0.5
    while not lib.synapsys_run_wait_stop(run, int(seconds * 1000)):
        line = f"tick at {time.ctime()}\n".encode()
        lib.synapsys_run_write(run, STDOUT, line, len(line))


def run_ticker(run: int, _user_data: int) -> int:
    try:
        ticker(c_void_p(run))
        return 0
    except BaseException:  # ctypes would only print it, and return an arbitrary number.
        lib.synapsys_run_fail(c_void_p(run), traceback.format_exc().encode(errors="replace"))
        return 1


body = Body(run_ticker)  # The library calls this object, so it must last as long as the worker.
worker = c_void_p(lib.synapsys_worker_new())
error = ctypes.create_string_buffer(512)  # A synapsys_error.
try:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: lib.synapsys_worker_request_shutdown(worker))
    failed = lib.synapsys_worker_register(worker, b"ticker", ENDLESS, body, None, error)
    if failed or lib.synapsys_worker_start(worker, error):
        sys.exit(error.value.decode())
    # Python runs a signal's handler only between calls, so no wait may be long.
    while lib.synapsys_worker_wait(worker, 200) == TIMEOUT:
        pass
finally:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    lib.synapsys_worker_free(worker)  # Stops the job, and tells Core.
