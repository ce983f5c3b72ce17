"""The library's status of a process, with types."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class RunOutcome:
    """What became of a run. `reason` is the start of the reason for a failure."""

    run_id: int | None
    result: Literal["finished", "stopped", "failed"]
    reason: str | None


@dataclass(frozen=True)
class RegisteredProcess:
    """A snapshot of one process.

    `runs`, `failures` and `last_duration_ms` are of the runs since the worker's last start.
    `last_outcome` is None until a run has ended, and outlasts a restart. With `resume_due`, a run
    that a restart cut short waits to be resumed.
    """

    name: str
    type: str
    current_state: str
    ack_token: int
    run_id: int | None
    # Two snapshots are equal if the state is, whatever these say of the past.
    runs: int = field(default=0, compare=False)
    failures: int = field(default=0, compare=False)
    last_duration_ms: int | None = field(default=None, compare=False)
    last_outcome: RunOutcome | None = field(default=None, compare=False)
    resume_due: bool = field(default=False, compare=False)


def registered_process(row: Mapping[str, Any]) -> RegisteredProcess:
    last = row["lastOutcome"]
    return RegisteredProcess(
        name=row["name"],
        type=row["type"],
        current_state=row["currentState"],
        ack_token=row["ackToken"],
        run_id=row["runId"],
        runs=row["runs"],
        failures=row["failures"],
        last_duration_ms=row["lastDurationMs"],
        last_outcome=RunOutcome(last["runId"], last["result"], last["reason"]) if last else None,
        resume_due=row["resumeDue"],
    )
