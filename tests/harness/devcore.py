"""A devcore process, and its operator."""

import http.client
import json
import socket
import subprocess

from . import RELEASE, TOKEN, environment, until

BINARY = RELEASE / "synapsys-devcore"


def reserve_port():
    """A bound socket that never listens: the port refuses connections, and stays ours."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


class Devcore:
    def __init__(self, state=None, flags=()):
        self.state, self.flags = state, flags
        self._reservation = reserve_port()
        self.port = self._reservation.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"core_url": self.url, "core_token": TOKEN}

    def __enter__(self):
        self.up()
        return self

    def __exit__(self, *_):
        self.kill()
        self._reservation.close()

    def up(self):
        command = [BINARY, "serve", "--port", str(self.port), "--token", TOKEN, *self.flags]
        command += ["--state", self.state] if self.state else []
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert self._process.stdout.readline().decode().strip() == self.url, self.kill()

    def kill(self):
        self._process.kill()
        return self._process.communicate()

    def request(self, method, path, body=None, token=TOKEN):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, data, {"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def cli(self, *arguments):
        env = environment(**self.settings)
        return subprocess.run([BINARY, *arguments], env=env, capture_output=True, text=True)

    def processes(self):
        return json.loads(self.request("GET", "/api/processes")[1])

    def process(self, name):
        return until(lambda: [p for p in self.processes() if p["name"] == name], name)[0]

    def command(self, name, desired):
        self.command_id(self.process(name)["id"], desired)

    def command_id(self, id, desired):
        route = f"/api/processes/{id}/desired-state"
        assert self.request("PUT", route, {"desiredState": desired})[0] == 204

    def settles(self, name, state):
        """Waits until every command is acknowledged and the process is in that state."""

        def has_settled():
            seen = self.process(name)
            return (seen["currentState"], seen["ackToken"]) == (state, seen["desiredToken"])

        until(has_settled, f"{name} to settle as {state}")

    def start(self, name, then="running"):
        self.command(name, "running")
        self.settles(name, then)

    def stop(self, name, then="idle"):
        self.command(name, "stopping")
        self.settles(name, then)

    def lines(self, name, run=-1):
        execution = self.process(name)["executionIds"][run]
        return json.loads(self.request("GET", f"/api/executions/{execution}/logs")[1])

    def messages(self, name, level=None, run=-1):
        lines = self.lines(name, run)
        return [line["message"] for line in lines if level in (None, line["level"])]
