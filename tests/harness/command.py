"""The `synapsys` command, and files for it."""

import json
import subprocess
from pathlib import Path

from . import environment, until
from .platforms import PLATFORM

COMMAND = [PLATFORM.products / "synapsys"]
NOTE_A_CHILD = "sleep 600 & echo $!; wait"


def write_jobs(folder, jobs, **worker):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(it)}" for key, it in value.items()) + "}"
        return json.dumps(value)

    tables = {"worker": worker}
    tables |= {f"jobs.{toml(name)}": {"type": "progressive"} | job for name, job in jobs.items()}
    rows = [
        row
        for name, keys in tables.items()
        for row in [f"[{name}]", *(f"{key} = {toml(value)}" for key, value in keys.items())]
    ]
    path = folder / "synapsys.toml"
    path.write_text("\n".join(rows) + "\n")
    return path


def synapsys(*arguments, cwd=None, **settings):
    command, env = [*COMMAND, *map(str, arguments)], environment(**settings)
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=60)


def noted(devcore, name):
    return int(until(lambda: [it for it in devcore.messages(name) if it.isdigit()])[-1])


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False
