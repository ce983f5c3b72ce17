"""Replays recordings of the real Core against devcore. usage: replay_traces.py TRACES.jsonl"""

import json
import sys
from pathlib import Path

from harness.devcore import Devcore


def replay(devcore, step, run_numbers):
    worker = f"sequence-{step['sequence']}"
    if "command" in step:
        ids = {(p["workerName"], p["name"]): p["id"] for p in devcore.processes()}
        return devcore.command_id(ids[worker, step["command"]], step["desiredState"])
    beat = {"workerName": worker, "heartbeatInterval": 1, "processes": step["report"]}
    status, body = devcore.request("POST", "/api/v1/workers/heartbeat", beat)
    assert status == 200, f"{step}: {status} {body}"
    reply = json.loads(body)["processes"]
    numbers = run_numbers.setdefault(worker, {})
    for entry in reply:
        if "runId" in entry:
            entry["runId"] = numbers.setdefault(entry["runId"], len(numbers) + 1)
    # Compared as text, so that the order of the keys counts too.
    assert json.dumps(reply) == json.dumps(step["reply"]), f"{step}\ndevcore: {reply}"


if __name__ == "__main__":
    steps = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    assert steps, "the file has no steps"
    with Devcore() as devcore:
        run_numbers = {}
        for step in steps:
            replay(devcore, step, run_numbers)
    print(f"devcore answered all {len(steps)} steps as the real Core did")
