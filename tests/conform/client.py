"""A small client and probe that does not use the library. usage: client.py [QUIRK...]

With no quirk it keeps to the checklist. test_conform.py says which quirks are faults, and which
are only habits.
"""

import http.client
import itertools
import json
import os
import socket
import subprocess
import sys
import threading
import time
from urllib.parse import urlsplit

QUIRKS = set(sys.argv[1:])
URL = urlsplit(os.environ["SYNAPSYS_CORE_URL"])
changed = threading.Event()
failures = itertools.count(1)


def has(quirk):
    return quirk in QUIRKS


def note(kind, name):
    with open(os.environ["PROBE_EVENTS"], "a") as events:
        events.write(f"{kind} {name} {time.monotonic()}\n")


class Process:
    def __init__(self, name, kind):
        self.name, self.kind = name, kind
        self.state, self.token, self.run_id = "idle", 0, None
        self.token_at_last_beat = 0
        self.stop, self.thread = threading.Event(), None

    def body(self, stop):
        note("start", self.name)
        if self.name == "crash" and has("dies-with-a-job"):
            os._exit(1)
        if self.name == "crash":
            raise RuntimeError("boom")
        if self.name == "long" and has("never-cancels"):
            time.sleep(60)
        elif self.name == "loop" and has("endless-ends"):
            stop.wait(1.5)
        elif self.name != "job":
            stop.wait(60)
        if self.name == "slow":
            time.sleep(3.5)
        note("end", self.name)

    def run(self, stop):
        try:
            self.body(stop)
            self.state = "idle"
        except RuntimeError:
            self.state = "idle" if has("hides-failures") else "failed"
        changed.set()

    def start(self):
        self.state, self.stop = "running", threading.Event()
        self.thread = threading.Thread(target=self.run, args=[self.stop], daemon=True)
        self.thread.start()

    def ask_to_stop(self):
        if self.state == "running":
            if not has("running-while-stopping"):
                self.state = "idle" if has("idle-while-stopping") else "stopping"
            note("stop", self.name)
            self.stop.set()
            if has("waits-for-a-stop"):
                self.thread.join()

    def is_command(self, desired, token):
        if has("obeys-equal-stops") and desired == "stopping":
            return token >= self.token
        if has("obeys-equal-starts") and desired == "running":
            return token >= self.token
        if has("compares-tokens-as-text"):
            return str(token) > str(self.token)
        if has("obeys-lower-tokens"):
            return token != self.token
        if has("one-token-for-all"):
            return token > max(it.token for it in PROCESSES.values())
        return token > self.token

    def obey(self, desired, token, run_id):
        if desired == "idle" and has("stops-at-any-idle"):
            self.ask_to_stop()
        if desired == self.state == "stopping" and has("repeats-the-hook"):
            note("stop", self.name)
        if not self.is_command(desired, token):
            return
        if desired == "running" and self.state == "stopping":
            if has("queues-a-start"):
                threading.Thread(target=lambda: self.thread.join() or self.start()).start()
            elif not has("acks-a-start-it-drops"):
                return
        elif desired == "running" and has("acks-before-starting"):
            threading.Timer(1.5, self.start).start()
        elif desired == "running" and self.state != "running":
            self.start()
        elif desired == "stopping" or (desired == "idle" and has("stops-at-a-new-idle")):
            self.ask_to_stop()
            if self.state == "stopping" and has("acks-a-stop-at-its-end"):
                return
        elif desired == "idle" and self.state == "failed" and has("a-new-idle-clears-a-failure"):
            self.state = "idle"
        elif desired == "failed" and has("obeys-failed"):
            self.state = "failed"
        elif desired not in ("running", "idle") and not has("acks-failed"):
            return
        self.token = token
        if not (has("keeps-the-first-run-id") and self.run_id):
            self.run_id = int(float(run_id)) if run_id and has("rounds-the-run-id") else run_id
        changed.set()

    def report(self):
        entry = {"name": self.name, "type": self.kind, "currentState": self.state}
        entry |= {"ackToken": self.token, "runId": self.run_id}
        if has("acks-a-beat-late"):
            entry["ackToken"], self.token_at_last_beat = self.token_at_last_beat, self.token
        if has("no-run-id-while-stopping") and self.state == "stopping":
            del entry["runId"]
        if has("no-token-at-first") and not self.token:
            del entry["ackToken"]
        if self.state == "failed" and has("says-crashed"):
            entry["currentState"] = "crashed"
        if self.state == "failed" and has("forgets-a-failure"):
            self.state = "idle"
        return entry


PROCESSES = {name: Process(name, "endless") for name in ["loop", "slow"]}
PROCESSES |= {name: Process(name, "progressive") for name in ["job", "long", "crash"]}


def beat_body():
    entries = [process.report() for process in PROCESSES.values()]
    if has("leaves-out-the-failed"):
        entries = [entry for entry in entries if entry["currentState"] != "failed"]
    body = {
        "workerName": f"pid-{os.getpid()}"
        if has("new-name")
        else os.environ["SYNAPSYS_WORKER_NAME"],
        "framework": "" if has("no-framework") else "python",
        "host": socket.gethostname(),
        "heartbeatInterval": 1.0 if has("fractional-interval") else 1,
        "processes": entries,
    }
    if has("no-host"):
        del body["host"]
    return json.dumps(body, sort_keys=has("sorted-keys")).encode()


def beat(connection):
    prefix = "" if has("drops-the-prefix") else URL.path
    headers = {"Content-Type": "application/json"}
    if not has("no-bearer"):
        headers["Authorization"] = f"Bearer {os.environ['SYNAPSYS_CORE_TOKEN']}"
    body = iter([beat_body()]) if has("chunked") else beat_body()
    connection.request("POST", f"{prefix}/api/v1/workers/heartbeat", body, headers)
    response = connection.getresponse()
    text = response.read()
    if response.status != 200:
        raise OSError(response.status)
    reply = json.loads(text)
    if has("strict-replies") and set(reply) != {"processes"}:
        return
    for entry in reply["processes"]:
        try:
            process, token = PROCESSES[entry["name"]], int(entry["desiredToken"])
        except (KeyError, TypeError, ValueError):
            if has("drops-a-whole-reply"):
                return
            continue
        process.obey(entry["desiredState"], token, entry.get("runId"))


def after_a_failure(tokens_that_core_heard):
    if has("gives-up") and next(failures) == 8:
        time.sleep(600)
    for name, process in PROCESSES.items():
        if has("stops-without-core"):
            process.ask_to_stop()
        if has("forgets-tokens"):
            process.token = 0
        if has("takes-back-tokens"):
            process.token = tokens_that_core_heard.get(name, 0)


def pauses():
    if has("uneven"):
        return itertools.cycle([0.5, 1.5])
    return itertools.repeat(1.5 if has("slower-than-declared") else 1)


def main():
    if has("slow-launch"):
        time.sleep(8)
    if has("listens"):
        listener = socket.create_server(("127.0.0.1", 0))  # noqa: F841
    if has("leaves-children"):
        sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
        children = [subprocess.Popen(sleeper, start_new_session=it) for it in (False, True)]
        facts = {"pids": [os.getpid(), *(it.pid for it in children)], "env": dict(os.environ)}
        with open(os.environ["FACTS"], "a") as file:
            file.write(json.dumps(facts) + "\n")
    connection = http.client.HTTPConnection(URL.netloc, timeout=None if has("no-timeout") else 1)
    heard, due = {}, time.monotonic()
    for pause in pauses():
        sent = {name: process.token for name, process in PROCESSES.items()}
        try:
            beat(connection)
            heard = sent
        except (OSError, http.client.HTTPException):
            connection.close()
            after_a_failure(heard)
        if has("reconnects"):
            connection.close()
        if has("silent-when-idle") and all(it.state == "idle" for it in PROCESSES.values()):
            time.sleep(600)
        if has("slower-when-busy") and PROCESSES["slow"].state != "idle":
            time.sleep(2)
        now = time.monotonic()
        if has("sleeps-after-a-beat"):
            due = now + pause
        elif due <= now:
            due = max(due + pause, now)
        if has("extra-beats"):
            changed.wait(due - now)
            changed.clear()
        else:
            time.sleep(due - now)


main()
