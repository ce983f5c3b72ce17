"""An HTTP server that records every beat, and answers as a test tells it to."""

import contextlib
import json
import socket
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import TOKEN, until


@dataclass
class Beat:
    at: float
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    def entry(self, name):
        return next((entry for entry in self.body["processes"] if entry["name"] == name), None)


def order(name, desired, token, run_id=1000):
    return {"name": name, "desiredState": desired, "desiredToken": token, "runId": run_id}


def by_name(exchange):
    """A Core with no memory. It starts `once...` once, and keeps toggling `again...`."""

    def answer(entry):
        name, token = entry["name"], entry["ackToken"]
        if name.startswith("again") or (name.startswith("once") and token == 0):
            desired = "stopping" if entry["currentState"] == "running" else "running"
            return order(name, desired, token + 1, 1000 + token)
        return order(name, "idle", token, entry.get("runId"))

    exchange.send(200, {"processes": [answer(e) for e in exchange.beat.body["processes"]]})


def always(*entries):
    return lambda exchange: exchange.send(200, {"processes": entries})


def status(code, text="", **headers):
    return lambda exchange: exchange.send(code, text.encode(), **headers)


def through(devcore):
    def forward(exchange):
        exchange.send(*devcore.request("POST", exchange.path, exchange.beat.raw))

    return forward


def hang(exchange):
    """Never answers. Returns when the worker hangs up."""
    exchange.rfile.read(1)
    exchange.close_connection = True


def hang_up(exchange):
    exchange.close_connection = True


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()
        self.server.connections.append(self.connection)

    def do_GET(self):
        self.server.health_checks.append(self.headers)
        if self.server.health is None:
            return hang(self)
        self.send(self.server.health, self.server.health_page)

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if size > self.server.body_limit:
            # As proxies do: refuse and close, without reading the body.
            return self.send(413, b"too large", Connection="close")
        self.beat = Beat(time.monotonic(), self.path, self.headers, self.rfile.read(size))
        if len(self.beat.raw) < size:
            raise ConnectionError("the worker hung up in mid-upload")
        answer = self.server.script.pop(0) if self.server.script else self.server.answer
        self.server.beats.append(self.beat)
        answer(self)

    def do_CONNECT(self):
        """Acts as a proxy whose every tunnel leads to `tunnel_to`."""
        self.server.tunnels.append(self.path)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.server.tunnel_to.finish_request(self.connection, self.client_address)
        self.close_connection = True

    def send(self, code, body, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(code, **{"Content-Length": len(data)}, **headers)
        self.wfile.write(data)

    def begin(self, code, **headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, tls=None, address=("127.0.0.1", 0)):
        super().__init__(address, Exchange)
        self.tls, self.port = tls, self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.settings = {"core_url": self.url, "core_token": TOKEN}
        self.answer, self.health, self.body_limit = by_name, 200, float("inf")
        self.health_page = b"ok"
        self.errors = []
        self.script = []  # Answers to use once each, before `answer`.
        self.beats, self.health_checks, self.connections, self.tunnels = [], [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        errors = list(self.errors)
        self.shutdown()
        self.close_connections()
        self.server_close()
        if errors:
            raise errors[0]

    def handle_error(self, *_):
        """Fails the test, unless a worker hung up, as they do on purpose in many."""
        error = sys.exc_info()[1]
        if not isinstance(error, OSError):
            self.errors.append(error)

    def close_connections(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def next_beats(self, count):
        seen = len(self.beats)
        until(lambda: len(self.beats) >= seen + count, f"{count} more beats")
        return self.beats[seen : seen + count]

    def reports(self, name, state, token):
        def matches():
            entry = (self.beats and self.beats[-1].entry(name)) or {}
            return (entry.get("currentState"), entry.get("ackToken")) == (state, token) and entry

        return until(matches, f"{name} to report {state} with token {token}")

    def messages(self, name, level=None):
        """A run's lines, each once and in order, from every beat whatever its answer."""
        lines = {
            line["sequence"]: line
            for beat in list(self.beats)
            for line in beat.body.get("logs", [])
            if line["processName"] == name and level in (None, line["level"])
        }
        return [lines[sequence]["message"] for sequence in sorted(lines)]
