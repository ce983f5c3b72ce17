"""Apart, since `dataclasses` is slow to import."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class RegisteredProcess:
    """A snapshot of one process."""

    name: str
    type: str
    current_state: str
    ack_token: int
    run_id: int | None
    # Two snapshots are equal if the state is, whatever these say of the past.
    #: How many runs this worker has begun, and how many have failed.
    runs: int = field(default=0, compare=False)
    failures: int = field(default=0, compare=False)
    #: None until a run has ended.
    last_duration_ms: int | None = field(default=None, compare=False)
