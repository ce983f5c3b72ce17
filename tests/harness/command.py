"""The `synapsys` command, and files for it."""

import json

from .platforms import PLATFORM

COMMAND = [PLATFORM.products / "synapsys"]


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
